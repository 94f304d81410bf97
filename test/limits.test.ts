/** The limits that a client can reach, at their edge and just past it. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { connect, proxyHeader } from "./listeners/streams.ts";
import { decode, framed, query, sendTcp, sendUdp, times } from "./support/dns.ts";
import { askDoh } from "./support/doh-client.ts";
import { eventually, freePort } from "./support/harness.ts";
import { a } from "./support/mock-upstream.ts";
import { resolverWith } from "./support/resolver.ts";
import { update, ZONE_FILES, zoneToml } from "./support/tsig.ts";

const PADDING = 12;

function queryOf(bytes) {
  const padded = (length) => query("localhost", "A", { edns: { options: [{ code: PADDING, length }] } });
  return padded(bytes - padded(0).length);
}

/** A query for a name of `bytes` bytes, which dns-packet does not check. */
const queryWithName = (bytes) => query(`${"x".repeat(63)}.`.repeat(3) + "y".repeat(bytes - 194));

for (const batching of [true, false]) {
  test.each([
    ["a UDP query", 4096, queryOf],
    ["a name", 255, queryWithName],
    ["a label", 63, (bytes) => query(`${"x".repeat(bytes)}.example.com`)],
  ])(`%s past %d bytes gets FORMERR (udp_batching: ${batching})`, async (_, limit, make) => {
    await using resolver = await resolverWith(undefined, `udp_batching = ${batching}`);
    expect(decode(await sendUdp(resolver.port, make(limit))).rcode).toBe("NOERROR");
    expect(decode(await sendUdp(resolver.port, make(limit + 1))).rcode).toBe("FORMERR");
  });
}

test("a TCP query may fill its frame", async () => {
  await using resolver = await resolverWith();
  expect(decode(await sendTcp(resolver.port, queryOf(65_535))).rcode).toBe("NOERROR");
});

test.each([
  [127, "answered"],
  [128, "held"],
])("behind %d unanswered queries on a connection, the next is %s", async (waiting, fate) => {
  const { promise: released, resolve: release } = Promise.withResolvers();
  const asked = new Set();
  const script = async ({ name }) => {
    if (name.startsWith("slow")) await (asked.add(name), released);
    return { answers: [a(name)] };
  };
  await using resolver = await resolverWith(script, "timeout = 20000");
  using client = await connect(resolver.port);
  client.send(...times(waiting, (n) => query(`slow${n}.example.com`)), query("localhost"));
  await eventually(() => expect(asked.size).toBe(waiting));
  release();
  await client.received(waiting + 1);
  expect(decode(client.replies[0]).questions[0].name === "localhost" ? "answered" : "held").toBe(fate);
});

test("a PROXY header past 2,048 bytes ends the connection", async () => {
  await using resolver = await resolverWith(undefined, "proxy_protocol_from = ['127.0.0.1']");
  const headerOf = (bytes) => proxyHeader("10.0.0.1", { tlvs: new Uint8Array(bytes - 28) });
  using within = await connect(resolver.port, { header: headerOf(2048) });
  expect((await within.ask("localhost")).rcode).toBe("NOERROR");
  using past = await connect(resolver.port, { header: Buffer.concat([headerOf(2049), framed(query("localhost"))]) });
  await past.closed();
  expect(past.replies).toEqual([]);
});

function getWithUrlOf(port, length) {
  const start = `/dns-query?dns=${query("localhost").toString("base64url")}&x=`;
  const path = start.padEnd(length - `http://127.0.0.1:${port}`.length, "x");
  return askDoh(port, undefined, { tls: false, method: "GET", path });
}

const postOf = (port, bytes) => askDoh(port, queryOf(bytes), { tls: false });

function postJson(port, route, body) {
  const headers = { "content-type": "application/json" };
  return fetch(`http://127.0.0.1:${port}/api/${route}`, { method: "POST", headers, body });
}

const flushOf = (port, bytes) => postJson(port, "cache/flush", "{}".padEnd(bytes));
const pauseFor = (port, seconds) => postJson(port, "blocking/pause", JSON.stringify({ seconds }));
const doh = (port) => `[local_doh]\nlisten_addresses = ['127.0.0.1:${port}']\ntls = false`;
const admin = (port) => `[admin]\nlisten_address = '127.0.0.1:${port}'`;

test.each([
  ["a DoH URL", 8192, 414, doh, getWithUrlOf],
  ["a DoH body", 65_535, 413, doh, postOf],
  ["an admin body", 4096, 413, admin, flushOf],
  ["a pause", 365 * 86_400, 400, admin, pauseFor],
])("%s past %d gets status %d", async (_, limit, status, listener, send) => {
  const port = await freePort();
  await using _resolver = await resolverWith(undefined, `listen_addresses = ['127.0.0.1:$PORT']\n${listener(port)}`);
  expect((await send(port, limit)).status).toBe(200);
  expect((await send(port, limit + 1)).status).toBe(status);
});

test("a query may be sent on to another name 12 times, and no more", async () => {
  const rules = times(
    13,
    (n) => `[[rule]]\ncondition = "host == 'n${n}.example.com'"\naction = "rewrite 'n${n + 1}.example.com'"`,
  );
  await using resolver = await resolverWith(undefined, rules.join("\n"));
  expect((await resolver.ask("n1.example.com")).rcode).toBe("NOERROR");
  expect(await resolver.ask("n0.example.com")).toMatchObject({
    rcode: "SERVFAIL",
    error: { text: "too many aliases" },
  });
});

test("the eleventh bad signature in a minute is not logged", async () => {
  await using resolver = await resolverWith(undefined, zoneToml(), ZONE_FILES);
  for (let n = 0; n < 11; n++) expect(await update(resolver.port, [], { key: `stranger${n}` })).toBe("NOTAUTH");
  expect(resolver.logs.filter((line) => line.includes("stranger"))).toHaveLength(10);
});
