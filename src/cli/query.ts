/** `resolver query`: a readable dig. */
import { isIP } from "node:net";
import type { Config } from "../config/schema.ts";
import { loadPlan } from "../runtime/main/plan/plan.ts";
import { messageOf } from "../system/errors.ts";
import { plainServer, type Server } from "../upstreams/server.ts";
import type { Transport } from "../upstreams/transport.ts";
import { addressToBytes, IPV4_BYTES, parseAddress, reverseName } from "../wire/address.ts";
import { encodeQuery, type ExtendedError, Opt } from "../wire/edns.ts";
import { Flag, Rcode, rcodeOf } from "../wire/header.ts";
import { decodeMessage, type Question, type ResourceRecord } from "../wire/message.ts";
import { dataToText } from "../wire/presentation.ts";
import { locateRecords } from "../wire/records.ts";
import { absolute } from "../wire/text/words.ts";
import { RecordType, typeToText } from "../wire/types.ts";
import { followChain } from "./chain/follow.ts";
import { chainLines, isBroken } from "./chain/lines.ts";
import { extendedErrorIn } from "./chain/one-server.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { print, printJson } from "./print.ts";
import { questionFrom } from "./question.ts";
import { loadUpstreams, reachable, serverToAsk, withTransport } from "./server.ts";

/** Added to `timeout`, so that the resolver's own SERVFAIL has time to arrive. */
const GRACE_MS = 1000;
const WILDCARD_LABEL = Buffer.from("\x01*");
const HEADER_RCODE_BITS = 4;

const FLAGS = Object.entries({
  aa: Flag.Authoritative,
  tc: Flag.Truncated,
  rd: Flag.RecursionDesired,
  ra: Flag.RecursionAvailable,
  ad: Flag.AuthenticData,
  cd: Flag.CheckingDisabled,
});

/** By code (RFC 8914 §4). */
const ERROR_NAMES = `other, unsupported DNSKEY algorithm, unsupported DS digest type, stale answer, forged answer,
  DNSSEC indeterminate, DNSSEC bogus, signature expired, signature not yet valid, DNSKEY missing, RRSIGs missing,
  no zone key bit set, NSEC missing, cached error, not ready, blocked, censored, filtered, prohibited,
  stale NXDOMAIN answer, not authoritative, not supported, no reachable authority, network error,
  invalid data`.split(/,\s+/);

type Row = { name: string; ttl: number; type: string; data: string };

interface Reply extends Record<"answer" | "authority" | "additional", Row[]> {
  name: string;
  type: string;
  status: string;
  flags: string[];
  extendedError: ExtendedError | null;
  bytes: number;
}

type Report = Reply & { server: string; timeMs: number };

export const command: Command = {
  usage: `Usage: resolver query NAME [TYPE] [@ADDRESS] [options]
       resolver query IP [@ADDRESS] [options]

Asks the running resolver, and prints its reply. An IP address is looked up in reverse.

  --server ADDRESS  Ask this IP address, with a port if not 53. The same as @ADDRESS
  --upstream NAME   Ask one configured upstream directly, past the cache and the lists
  --tcp             Use TCP
  --dnssec          Ask for signatures
  --chain           Validate the answer here, and print its chain of trust
  --json            Print JSON
  --config FILE     The configuration`,

  async run(args) {
    const { values, positionals, configFile } = parse(args, {
      server: { type: "string" },
      upstream: { type: "string" },
      tcp: { type: "boolean" },
      dnssec: { type: "boolean" },
      chain: { type: "boolean" },
      json: { type: "boolean" },
      reverse: { type: "boolean", short: "x" },
    });
    const words = positionals.filter((word) => !word.startsWith("@"));
    const addresses = positionals.filter((word) => word.startsWith("@")).map((word) => word.slice(1));
    if (values.server !== undefined) addresses.push(values.server);
    if (addresses.length > (values.upstream === undefined ? 1 : 0))
      throw new UsageError("name one server: @ADDRESS, --server or --upstream");
    if (values.reverse && isIP(words[0] ?? "") === 0) throw new UsageError("-x takes an IP address");

    const question = questionIn(words);
    const [named, loaded] =
      values.upstream === undefined
        ? serverToAsk(addresses.at(0), configFile)
        : upstreamNamed(values.upstream, configFile());
    const [server, config] = values.tcp ? [overTcp(named), { ...loaded, force_tcp: true }] : [named, loaded];
    if (values.chain) {
      const isOwn = values.upstream === undefined && addresses.length === 0;
      const ownHost = isOwn ? reachable(config.listen_addresses[0]).host : undefined;
      const plan = await loadPlan(configFile());
      const chain = await withTransport(server, config, (transport) =>
        followChain(question, plan, { name: server.name, ownHost, exchange: exchangeOver(transport, server, config) }),
      );
      if (isBroken(chain)) process.exitCode = 1;
      return values.json ? printJson(chain) : chainLines(chain).forEach(print);
    }
    // RFC 6840 §5.7: AD in a query asks whether the answer was validated.
    const query = encodeQuery(question, Flag.RecursionDesired | Flag.AuthenticData, values.dnssec);
    const report = await ask(server, config, query);
    if (values.json) printJson(report);
    else linesOf(report).forEach(print);
  },
};

function questionIn(words: string[]): Question {
  const [name = "", type = "PTR", ...extra] = words;
  const address = parseAddress(name);
  if (address !== undefined) {
    const bytes = addressToBytes(address);
    // Unlike `pointerName`, this keeps an IPv4-mapped address under ip6.arpa.
    return questionFrom([reverseName(isIP(name) === 4 ? bytes.subarray(-IPV4_BYTES) : bytes), type, ...extra]);
  }
  const question = questionFrom(words);
  // In a rule `*.` stands for the subdomains and is dropped. Here it is a label like any other.
  return name.startsWith("*.") ? { ...question, name: Buffer.concat([WILDCARD_LABEL, question.name]) } : question;
}

function upstreamNamed(name: string, file: string): [Server, Config] {
  const { servers, config } = loadUpstreams(file);
  return [servers.named(name), config];
}

function overTcp(server: Server): Server {
  const { name, target } = server;
  switch (target.protocol) {
    case "udp":
      return plainServer({ ...target, protocol: "tcp" });
    case "https":
      return { ...server, target: { ...target, http3: undefined } };
    case "quic":
    case "h3":
      throw new UsageError(`--tcp does not go with '${name}', which speaks only QUIC`);
    default:
      return server;
  }
}

function exchangeOver(
  transport: Transport,
  { name }: Server,
  config: Config,
): (query: Uint8Array) => Promise<Uint8Array> {
  return (query) =>
    transport.exchange(query, config.timeout + GRACE_MS).catch((error: unknown) => {
      throw new Error(`no reply from ${name}: ${messageOf(error)}`, { cause: error });
    });
}

function ask(server: Server, config: Config, query: Uint8Array): Promise<Report> {
  return withTransport(server, config, async (transport) => {
    const start = performance.now();
    const reply = await exchangeOver(transport, server, config)(query);
    return { server: server.name, timeMs: Number((performance.now() - start).toFixed(1)), ...read(reply) };
  });
}

function read(reply: Uint8Array): Reply {
  const { question, flags, answers, authorities, additionals } = decodeMessage(reply);
  const opt = locateRecords(reply).find(({ type }) => type === RecordType.OPT);
  const rcode = rcodeOf(reply) | (opt ? reply[opt.start + Opt.ExtendedRcode] << HEADER_RCODE_BITS : 0);
  return {
    name: absolute(question.name),
    type: typeToText(question.type),
    status: Rcode[rcode]?.toUpperCase() ?? `RCODE${rcode}`,
    flags: FLAGS.filter(([, bit]) => flags & bit).map(([name]) => name),
    extendedError: extendedErrorIn(reply) ?? null,
    bytes: reply.length,
    answer: answers.map(rowOf),
    authority: authorities.map(rowOf),
    additional: additionals.filter(({ type }) => type !== RecordType.OPT).map(rowOf),
  };
}

function rowOf({ name, ttl, type, data }: ResourceRecord): Row {
  return { name: absolute(name), ttl, type: typeToText(type), data: dataToText(type, data) };
}

function* linesOf(report: Report): Generator<string> {
  const { name, type, status, flags, extendedError: error, answer, authority, additional } = report;
  yield `question  ${name} ${type}`;
  yield `status    ${status}${status === "NOERROR" && answer.length === 0 ? ", no records of this type" : ""}`;
  if (error)
    yield `reason    ${ERROR_NAMES[error.code] ?? "unknown"} (${error.code})${error.text && `: ${error.text}`}`;
  yield `flags     ${flags.join(" ") || "none"}`;
  yield `server    ${report.server}`;
  yield `time      ${report.timeMs} ms, ${report.bytes} bytes`;

  const all = [...answer, ...authority, ...additional];
  const widest = (key: keyof Row): number => Math.max(...all.map((row) => String(row[key]).length));
  const [nameWidth, ttlWidth, typeWidth] = [widest("name"), widest("ttl"), widest("type")];
  for (const [title, rows] of Object.entries({ answer, authority, additional })) {
    if (rows.length > 0) yield* ["", title];
    for (const row of rows)
      yield `  ${row.name.padEnd(nameWidth)}  ${String(row.ttl).padStart(ttlWidth)}  ${row.type.padEnd(typeWidth)}  ${row.data}`;
  }
}
