/** The resolver on a link. It reaches its upstream over TCP, so that every datagram counted is a client's. */
import { expect } from "bun:test";
import { ask, burst, query, times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { configFor, startBinary, startResolver } from "../support/resolver.ts";
import { bySocket } from "./link.ts";

export const ANSWER = ["192.0.2.1"];
export const NO_SOCKET = { received: 0, sent: 0 };

/** `toml` with the link's two addresses and the link under `[xdp]`, unless it sets those. */
export function tomlFor(link, toml) {
  const listen = `listen_addresses = ['${link.IPv4.host}:$PORT', '[${link.IPv6.host}]:$PORT']`;
  const xdp = `[xdp]\ninterfaces = ['${link.name}']`;
  return [toml.includes("listen_addresses") ? "" : listen, toml, toml.includes("[xdp]") ? "" : xdp].join("\n");
}

async function serve(start, link, toml = "", { script = undefined, ...options } = {}) {
  await using stack = new AsyncDisposableStack();
  const upstream = stack.use(await mockUpstream(script));
  const upstreams = [{ url: `tcp://127.0.0.1:${upstream.port}` }];
  const resolver = stack.use(await start(tomlFor(link, toml), upstreams, options));
  const owned = stack.move();
  const server = {
    ...resolver,
    upstream,
    ask: (name, type = "A", how = {}) => ask(resolver.port, name, type, { ...link.IPv4, ...how }),
    rewrite: (next) => resolver.folder.write("resolver.toml", configFor(resolver.port, tomlFor(link, next), upstreams)),
    /** Asks from many ports, so as to reach every queue, for a name that needs no upstream. */
    async askAround(how = {}) {
      const replies = await Promise.all(times(24, () => server.ask("localhost", "A", how)));
      expect(replies.map(({ data }) => data)).toEqual(times(24, () => ["127.0.0.1"]));
    },
    /** Asks more queries than the rings hold, in bursts. None may be lost. */
    async reuseEveryFrame() {
      for (let round = 0; round < 50; round++) {
        const queries = times(100, () => query("localhost"));
        expect(await burst(resolver.port, queries, 100, link.IPv4)).toHaveLength(100);
      }
    },
    /** Waits until queries and their answers pass no socket. None may be lost meanwhile. */
    untilOnXdp: (how = {}) => untilCounted(() => server.askAround(how), NO_SOCKET),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
  return server;
}

/** Repeats `action` until the sockets' counts are `expected`. If the action fails, so does this. */
export async function untilCounted(action, expected) {
  let failure;
  await eventually(async () => {
    const counts = await bySocket(action).catch((error) => void (failure = error));
    if (!failure) expect(counts).toEqual(expected);
  });
  expect(failure).toBeUndefined();
}

export const inProcess = (link, toml, options) => serve(startResolver, link, toml, options);
export const asBinary = (link, toml, options) => serve(startBinary, link, toml, options);
