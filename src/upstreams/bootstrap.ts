/** Finds the addresses of a server that is known only by name. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "../config/schema.ts";
import type { Log } from "../observe/log.ts";
import type { Clock } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { addressFromBytes, formatAddress, formatEndpoint } from "../wire/address.ts";
import { recursiveQuery } from "../wire/edns.ts";
import { Rcode, rcodeOf } from "../wire/header.ts";
import { decodeMessage } from "../wire/message.ts";
import { nameFromText } from "../wire/name.ts";
import { RecordType } from "../wire/types.ts";
import { stagger } from "./net/stagger.ts";
import { PlainTransport } from "./plain.ts";
import type { PlainTarget } from "./server.ts";
import type { HostLookup, Transport } from "./transport.ts";

export type LookupSettings = Pick<
  Config,
  "bootstrap_resolvers" | "fallback_resolvers" | "force_tcp" | "ignore_system_dns" | "ipv4_servers" | "ipv6_servers"
>;

/** Each lookup shows the server's name in plaintext, so addresses are kept for a while whatever their TTL. */
const MIN_KEEP_SECONDS = 600;
const MAX_KEEP_SECONDS = 86_400;
const RETRY_RENEWAL_SECONDS = 30;
const MAX_ADDRESSES_PER_FAMILY = 16;
/** The longest that one resolver is waited for before the next is asked as well. */
const MAX_HEAD_START_MS = 300;

const IPV4 = { family: 4, type: RecordType.A, bytes: 4 } as const;
const IPV6 = { family: 6, type: RecordType.AAAA, bytes: 16 } as const;
type Family = typeof IPV4 | typeof IPV6;

interface Found {
  address: string;
  ttl: number;
}

interface Source {
  name: string;
  find(host: string, family: Family, timeoutMs: number): Promise<Found[]>;
}

export type LookupServer = Pick<Transport, "exchange"> & { name: string };

export function bootstrapTargets({
  bootstrap_resolvers,
  fallback_resolvers,
  force_tcp,
}: LookupSettings): PlainTarget[] {
  const endpoints = bootstrap_resolvers.length > 0 ? bootstrap_resolvers : fallback_resolvers;
  return endpoints.map((endpoint) => ({ protocol: force_tcp ? "tcp" : "udp", endpoint }));
}

function familiesOf({ ipv4_servers, ipv6_servers }: LookupSettings): Family[] {
  return [...(ipv4_servers || !ipv6_servers ? [IPV4] : []), ...(ipv6_servers ? [IPV6] : [])];
}

/** One lookup, by these servers in place of the bootstrap resolvers. */
export async function findThrough(
  servers: LookupServer[],
  host: string,
  settings: LookupSettings,
  timeoutMs: number,
): Promise<string[]> {
  const sources = servers.map((server): Source => ({
    name: server.name,
    find: (...question) => ask(server, ...question),
  }));
  const found = await firstFound(sources, host, familiesOf(settings), timeoutMs).catch((cause: Error) => {
    throw new Error(`cannot find the address of ${host}: ${cause.message}`, { cause });
  });
  return found.map(({ address }) => address);
}

export function createLookup(settings: LookupSettings, clock: Clock, log: Log): HostLookup {
  const families = familiesOf(settings);
  const sources = [
    ...(settings.ignore_system_dns ? [] : [systemSource]),
    ...bootstrapTargets(settings).map(plainSource),
  ];
  /** Both are keyed by hosts from the configuration, which bounds them. */
  const known = new Map<string, { addresses: string[]; renewAt: number }>();
  const running = new Map<string, Promise<string[]>>();

  function plainSource(target: PlainTarget): Source {
    const name = formatEndpoint(target.endpoint);
    const find: Source["find"] = async (host, family, timeoutMs) => {
      const transport = new PlainTransport(target, { name, settings, clock, log, lookup });
      return ask(transport, host, family, timeoutMs).finally(() => transport.close());
    };
    return { name, find };
  }

  async function renew(host: string, timeoutMs: number): Promise<string[]> {
    try {
      const found = await firstFound(sources, host, families, timeoutMs);
      const addresses = found.map(({ address }) => address);
      const ttl = Math.min(MAX_KEEP_SECONDS, ...found.map((record) => record.ttl));
      known.set(host, { addresses, renewAt: clock.seconds() + Math.max(MIN_KEEP_SECONDS, ttl) });
      return addresses;
    } catch (error) {
      const old = known.get(host);
      const problem = `cannot find the address of ${host}: ${messageOf(error)}`;
      if (old === undefined) throw new Error(problem, { cause: error });
      log.info(`${problem}; keeping the one known`);
      old.renewAt = clock.seconds() + RETRY_RENEWAL_SECONDS;
      return old.addresses;
    }
  }

  /** Old addresses are given at once while they are renewed. */
  async function lookup(host: string, timeoutMs: number): Promise<string[]> {
    const old = known.get(host);
    if (old !== undefined && clock.seconds() < old.renewAt) return old.addresses;
    const renewal = running.get(host) ?? renew(host, timeoutMs).finally(() => running.delete(host));
    running.set(host, renewal);
    return old?.addresses ?? renewal;
  }

  return lookup;
}

/** Asks the sources in order, each as soon as the one before has failed or had its head start. */
async function firstFound(sources: Source[], host: string, families: Family[], timeoutMs: number): Promise<Found[]> {
  if (sources.length === 0) throw new Error("set bootstrap_resolvers, or give the server a stamp with an address");
  const deadline = performance.now() + timeoutMs;
  const headStartMs = Math.min(MAX_HEAD_START_MS, timeoutMs / (2 * sources.length));
  const causes: string[] = [];
  const attempts = sources.map(
    (source, at) => () =>
      findAll(source, host, families, Math.max(1, deadline - performance.now()), headStartMs).catch(
        (error: unknown) => {
          causes[at] = `${source.name}: ${messageOf(error)}`;
          throw error;
        },
      ),
  );
  const finished = new AbortController();
  return stagger(attempts, headStartMs, finished.signal)
    .catch(() => Promise.reject(new Error(causes.join("; "))))
    .finally(() => finished.abort());
}

/** Once one family has addresses, the other gets only `graceMs` more, since some resolvers drop AAAA queries. */
async function findAll(
  source: Source,
  host: string,
  families: Family[],
  timeoutMs: number,
  graceMs: number,
): Promise<Found[]> {
  const asked = families.map(async (family) => {
    const found = await source.find(host, family, timeoutMs);
    if (found.length === 0) throw new Error(`no IPv${family.family} address`);
    return found.slice(0, MAX_ADDRESSES_PER_FAMILY);
  });
  await Promise.any(asked).catch(({ errors }: AggregateError) => Promise.reject(errors[0]));
  const tooLate = sleep<Found[]>(graceMs, []);
  return (await Promise.all(asked.map((found) => Promise.race([found.catch(() => []), tooLate])))).flat();
}

async function ask(
  transport: Pick<Transport, "exchange">,
  host: string,
  { type, bytes }: Family,
  timeoutMs: number,
): Promise<Found[]> {
  const reply = await transport.exchange(recursiveQuery(nameFromText(host), type), timeoutMs);
  if (rcodeOf(reply) !== Rcode.NoError) throw new Error(`answered ${Rcode[rcodeOf(reply)] ?? rcodeOf(reply)}`);
  return decodeMessage(reply)
    .answers.filter((record) => record.type === type && record.data.length === bytes)
    .map(({ data, ttl }) => ({ address: formatAddress(addressFromBytes(data)), ttl }));
}

const systemSource: Source = {
  name: "the system resolver",
  find(host, { family }, timeoutMs) {
    const late = sleep(timeoutMs, undefined, { ref: false }).then(() => Promise.reject(new Error("no reply in time")));
    return Promise.race([Bun.dns.lookup(host, { family, backend: "system" }), late]);
  },
};
