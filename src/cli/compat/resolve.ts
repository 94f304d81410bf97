/** `-resolve NAME[,SERVER]`: dnscrypt-proxy's report on a resolver and a name. */
import { printable } from "../../observe/console.ts";
import { messageOf } from "../../system/errors.ts";
import type { Transport } from "../../upstreams/transport.ts";
import { type Network, parseAddress, parseNetwork } from "../../wire/address.ts";
import { encodeQuery, OptionCode, withOption } from "../../wire/edns.ts";
import { Flag, Rcode } from "../../wire/header.ts";
import { decodeMessage, type Message } from "../../wire/message.ts";
import { type Name, nameFromText } from "../../wire/name.ts";
import { dataToText } from "../../wire/presentation.ts";
import { pointerName } from "../../wire/rdata.ts";
import { encodeSubnet } from "../../wire/subnet.ts";
import { absolute } from "../../wire/text/words.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import { questionFrom } from "../question.ts";
import { exchangeWithRetries, serverToAsk, withTransport } from "../server.ts";

const TRIES_MS = [2000, 4000, 8000];
const MAX_ALIASES = 16;
const LABEL_WIDTH = 14;
const NEW_GROUP = "\n";

/** Its TXT records tell the address, and the client subnet, that the query arrived with. */
const ECHO_NAME = nameFromText("resolver.dnscrypt.info");
const NONEXISTENT = nameFromText("nonexistent-zone.dnscrypt-test");
const BADLY_SIGNED = nameFromText("dnssec-failed.org");
/** A public subnet, because resolvers do not pass private ones on. Nothing is sent to it. */
const TEST_SUBNET = parseNetwork("93.184.216.0/24");

export async function resolve(argument: string, configFile: () => string): Promise<void> {
  const [written, address] = argument.split(/,(.*)/);
  const { name } = questionFrom([written]);
  const [server, config] = serverToAsk(address?.trim(), configFile);
  const { host, port } = server.target.endpoint;
  console.log("%s", `Resolving [${printable(written)}] using ${host} port ${port}\n`);
  await withTransport(server, config, async (transport) => {
    // With several upstreams, each query could describe another one.
    await describeResolver(transport, address !== undefined || config.server_names.length === 1);
    await describeName(transport, name);
  });
}

async function describeResolver(transport: Transport, isOneServer: boolean): Promise<void> {
  const echoed = textsOf(await ask(transport, ECHO_NAME, RecordType.TXT, TEST_SUBNET)).join(" ");
  const egress = /Resolver IP: ([\da-f.:]+)/i.exec(echoed)?.[1];
  const address = parseAddress(egress ?? "");
  const host = address && textsOf(await ask(transport, nameFromText(pointerName(address)), RecordType.PTR)).at(0);
  show("Resolver", host ? `${egress} (${host})` : (egress ?? []));
  if (!isOneServer) return;

  const denial = await ask(transport, NONEXISTENT, RecordType.A);
  const rcode = denial.flags & Flag.RcodeMask;
  show("Lying", rcode === Rcode.NxDomain ? "no" : rcode === Rcode.NoError ? "yes" : `unknown: rcode ${rcode}`);
  if (denial.flags & Flag.AuthenticData) {
    const { flags } = await ask(transport, BADLY_SIGNED, RecordType.A);
    show("DNSSEC", (flags & Flag.RcodeMask) === Rcode.ServFail ? "yes" : "incomplete: a bad signature is accepted");
  } else {
    show("DNSSEC", "no");
  }
  if (egress === undefined) show("ECS", []);
  else show("ECS", /client subnet/i.test(echoed) ? "passed on to authoritative servers" : "not passed on");
}

async function describeName(transport: Transport, asked: Name): Promise<void> {
  let name = asked;
  for (let hops = 0; hops < MAX_ALIASES; hops++) {
    const alias = (await ask(transport, name, RecordType.CNAME)).answers.find(({ type }) => type === RecordType.CNAME);
    if (alias === undefined) break;
    name = alias.data;
  }
  const lookUp = async (type: RecordType): Promise<string[]> => textsOf(await ask(transport, name, type));
  show("Canonical name", absolute(name), NEW_GROUP);

  show("IPv4 addresses", await lookUp(RecordType.A), NEW_GROUP);
  show("IPv6 addresses", await lookUp(RecordType.AAAA));

  const delegation = await ask(transport, name, RecordType.NS);
  show("Name servers", textsOf(delegation), NEW_GROUP);
  show("DNSSEC signed", delegation.flags & Flag.AuthenticData ? "yes" : "no");
  show("Mail servers", String((await lookUp(RecordType.MX)).length));

  const services = (await lookUp(RecordType.HTTPS)).map((text) => text.match(/(?:"(?:\\.|[^"\\])*"|\S)+/g) ?? []);
  const aliases = services.filter(([priority]) => priority === "0").map(([, target]) => target);
  const parameters = services.flatMap((words) => words.slice(2));
  show("HTTPS alias", aliases, NEW_GROUP);
  show(
    "HTTPS info",
    parameters.map((word) => word.replace(/^([^=]+)=?"?(.*?)"?$/, "[$1]=[$2]")),
  );

  show("Host info", await lookUp(RecordType.HINFO), NEW_GROUP);
  show("TXT records", await lookUp(RecordType.TXT));
}

async function ask(transport: Transport, name: Name, type: RecordType, subnet?: Network): Promise<Message> {
  const bare = encodeQuery({ name, type, class: RecordClass.IN }, Flag.RecursionDesired, true);
  const query = subnet ? withOption(bare, OptionCode.ClientSubnet, encodeSubnet(subnet)) : bare;
  try {
    return decodeMessage(await exchangeWithRetries(transport, query, TRIES_MS));
  } catch (cause) {
    throw new Error(`no answer for ${absolute(name)}: ${messageOf(cause)}`, { cause });
  }
}

function textsOf({ question, answers }: Message): string[] {
  return answers.filter(({ type }) => type === question.type).map(({ type, data }) => dataToText(type, data));
}

function show(label: string, value: string | string[], before: string = ""): void {
  console.log("%s", `${before}${label.padEnd(LABEL_WIDTH)}: ${printable([value].flat().join(", ")) || "-"}`);
}
