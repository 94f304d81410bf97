/** The limits on TCP and DoT connections. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { connect, proxyHeader, streamResolver } from "../listeners/streams.ts";
import { burst, decode, query } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { resolverWith, startBinary } from "../support/resolver.ts";
import { closedAmong, connectMany, paddedQuery, withDescriptors } from "./clients.ts";

const PROXIED = "proxy_protocol_from = ['127.0.0.1']";

test("a DoT query may fill its frame", async () => {
  await using resolver = await streamResolver("tls");
  using client = await resolver.connect();
  client.send(paddedQuery(65_535));
  await client.received(1);
  expect(decode(client.replies[0]).rcode).toBe("NOERROR");
});

test("connections may take half the descriptor limit, and the next displaces one", async () => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary("max_clients = 1000", [upstream], { wrap: withDescriptors(200) });
  using clients = await connectMany(100, resolver.port);
  await Promise.all(clients.map((client) => client.ask("localhost")));
  expect(closedAmong(clients)).toBe(0);
  expect((await resolver.ask("localhost", "A", { tcp: true })).rcode).toBe("NOERROR");
  await eventually(() => expect(closedAmong(clients)).toBe(1));
});

test("each worker holds its share of max_clients connections", async () => {
  await using resolver = await resolverWith(undefined, "workers = 2\nmax_clients = 6");
  using clients = await connectMany(80, resolver.port);
  await eventually(() => expect(closedAmong(clients)).toBe(74));
  const survivors = clients.filter(({ socket }) => !socket.closed);
  for (const client of survivors) expect((await client.ask("localhost")).rcode).toBe("NOERROR");
});

test.each([
  [3, 3],
  [2000, 1024],
])("with max_clients = %d, %d connections may await a PROXY header", async (maxClients, limit) => {
  await using resolver = await resolverWith(undefined, `max_clients = ${maxClients}\n${PROXIED}`);
  using unnamed = await connectMany(limit, resolver.port);
  // Connections are accepted in order, so an answer on a later one shows that these have been counted.
  using direct = await connectMany(3, resolver.port, { from: "127.0.0.2" });
  for (const client of direct) await client.ask("localhost");
  expect(closedAmong(unnamed)).toBe(0);
  using extra = await connect(resolver.port);
  await eventually(() => expect(closedAmong(unnamed)).toBe(1));
  for (const client of direct) await client.ask("localhost");
  expect(closedAmong([...unnamed, ...direct, extra])).toBe(1);
});

test.each([true, false])("a PROXY header past 2,048 bytes loses its datagram (udp_batching: %p)", async (batching) => {
  await using resolver = await resolverWith(undefined, `udp_batching = ${batching}\n${PROXIED}`);
  const behind = (bytes) =>
    Buffer.concat([proxyHeader("127.0.0.5", { tlvs: new Uint8Array(bytes - 28) }), query(`${bytes}.localhost`)]);
  const [first] = await burst(resolver.port, [behind(2049), behind(2048)], 1);
  expect(decode(first)).toMatchObject({ rcode: "NOERROR", questions: [{ name: "2048.localhost" }] });
});

test.each(["tcp", "tls"])("a %s connection is kept until tcp_idle_timeout, and no longer", async (protocol) => {
  await using resolver = await streamResolver(protocol, undefined, "tcp_idle_timeout = 1000");
  using older = await resolver.connect();
  await older.ask("localhost");
  // The worker notes the time after it has written a reply. A further answer shows that it has done so.
  await resolver.ask("localhost");
  resolver.clock.advance(10);
  using newer = await resolver.connect();
  await newer.ask("localhost");
  resolver.clock.advance(990);
  await older.closed();
  expect((await newer.ask("localhost")).rcode).toBe("NOERROR");
});
