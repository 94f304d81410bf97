/** The limits of the DoQ listener. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { testCertificates } from "../support/certificates.ts";
import { decode, framed, query, times } from "../support/dns.ts";
import { connectDoq, readDoq, sendDoq } from "../support/doq-client.ts";
import { eventually, freePort } from "../support/harness.ts";
import { gated } from "../support/mock-upstream.ts";
import { resolverWith } from "../support/resolver.ts";
import { paddedQuery } from "./clients.ts";

const NO_ERROR = 0;
const PROTOCOL_ERROR = 2;
const REQUEST_CANCELLED = 3n;
const EXCESSIVE_LOAD = 4;

const asked = (name) => framed(query(name).fill(0, 0, 2));
const rcodeFor = async (client, name = "localhost") => decode(await client.send(query(name))).rcode;
const codeOf = async (client) => Number((await client.closed)?.errorCode ?? NO_ERROR);

async function serving(script = undefined, toml = "") {
  const { cert, key } = testCertificates();
  const doq = await freePort();
  const listener = `[local_doq]\nlisten_addresses = ['127.0.0.1:${doq}']\ncert_file = 'pair.pem'`;
  const resolver = await resolverWith(script, `timeout = 20000\n${toml}\n${listener}`, {
    files: { "pair.pem": cert + key },
  });
  const held = new DisposableStack();
  const connect = async (options = {}) => held.use(await connectDoq(doq, options));
  return {
    ...resolver,
    doq,
    connect,
    /** A connection from each address in turn, each of which has had an answer. */
    async served(...addresses) {
      const clients = [];
      for (const from of addresses) {
        clients.push(await connect({ from }));
        expect(await rcodeFor(clients.at(-1))).toBe("NOERROR");
      }
      return clients;
    },
    /** The code with which the server closes a new connection. It may do so before the client has seen it open. */
    refusal: (from) => connect({ from }).then(codeOf, (error) => Number(error.errorCode)),
    waitingFor: (count) =>
      eventually(() => expect(new Set(resolver.upstream.requests.map(({ name }) => name)).size).toBe(count)),
    async [Symbol.asyncDispose]() {
      held.dispose();
      await resolver[Symbol.asyncDispose]();
    },
  };
}

const FOUR_CLIENTS = times(4, (n) => `127.0.0.${2 + n}`);

test("a query may fill its frame", async () => {
  await using resolver = await serving();
  expect(decode(await sendDoq(resolver.doq, paddedQuery(65_535))).rcode).toBe("NOERROR");
});

test("at the connection limit the idlest makes way, but not for an outsider", async () => {
  await using resolver = await serving(undefined, "max_clients = 4\nallowed_clients = ['127.0.0.0/24']");
  const [first, idlest, ...others] = await resolver.served(...FOUR_CLIENTS);
  expect(await resolver.refusal("127.0.1.1")).toBe(EXCESSIVE_LOAD);
  expect(await rcodeFor(first)).toBe("NOERROR");
  await resolver.served("127.0.0.9");
  expect(await codeOf(idlest)).toBe(EXCESSIVE_LOAD);
  for (const client of [first, ...others]) expect(await rcodeFor(client)).toBe("NOERROR");
});

test("at the connection limit a newcomer is closed if all are owed replies", async () => {
  const script = gated();
  await using resolver = await serving(script, "max_clients = 4");
  const owed = (await resolver.served(...FOUR_CLIENTS)).map((client, n) => rcodeFor(client, `n${n}.test`));
  await resolver.waitingFor(4);
  expect(await resolver.refusal("127.0.0.9")).toBe(EXCESSIVE_LOAD);
  script.open();
  expect(await Promise.all(owed)).toEqual(times(4, () => "NOERROR"));
});

test("one client may hold a quarter of the connections, and its next displaces its idlest", async () => {
  await using resolver = await serving(undefined, "max_clients = 12");
  const [first, idlest, third] = await resolver.served(...times(3, () => "127.0.0.2"));
  expect(await rcodeFor(first)).toBe("NOERROR");
  await resolver.served("127.0.0.2");
  expect(await codeOf(idlest)).toBe(EXCESSIVE_LOAD);
  for (const client of [first, third]) expect(await rcodeFor(client)).toBe("NOERROR");
});

test("the 129th open stream waits its turn", async () => {
  const script = gated();
  await using resolver = await serving(script);
  const client = await resolver.connect();
  const streams = await Promise.all(times(129, (n) => client.open(asked(`n${n}.test`))));
  await resolver.waitingFor(128);
  expect(streams.filter((stream) => stream.pending)).toHaveLength(1);
  script.open();
  for (const reply of await Promise.all(streams.map(readDoq))) expect(decode(reply).rcode).toBe("NOERROR");
});

test("behind 128 unanswered queries, cancelled ones included, a stream is reset", async () => {
  const script = gated();
  await using resolver = await serving(script);
  const client = await resolver.connect();
  const streams = await Promise.all(times(127, (n) => client.open(asked(`n${n}.test`))));
  await resolver.waitingFor(127);
  for (const stream of streams) stream.stopSending(REQUEST_CANCELLED);
  const last = rcodeFor(client, "last.test");
  await resolver.waitingFor(128);
  const past = await client.open(asked("localhost"));
  await expect(readDoq(past)).rejects.toThrow(/reset/i);
  expect(Number((await past.closed.catch((error) => error)).errorCode)).toBe(EXCESSIVE_LOAD);
  script.open();
  expect([await last, await rcodeFor(client)]).toEqual(["NOERROR", "NOERROR"]);
});

/** Eight whole queries that come to `bytes` with their lengths, on streams that are left open. */
function leaveUnfinished(client, bytes) {
  const sizes = [...times(7, () => 32_768), bytes - 7 * 32_768];
  return Promise.all(sizes.map((size) => client.open(framed(paddedQuery(size - 2).fill(0, 0, 2)), { fin: false })));
}

test("unfinished queries may come to 256 KiB, and no more", async () => {
  await using resolver = await serving();
  const within = await resolver.connect();
  const streams = await leaveUnfinished(within, 262_144);
  await eventually(() => {
    expect(streams.map(({ stats }) => stats.bytesSent)).toEqual(times(8, () => 32_768n));
    expect(within.session.stats.bytesInFlight).toBe(0n);
  });
  const past = await resolver.connect();
  await leaveUnfinished(past, 262_145);
  expect(await codeOf(past)).toBe(EXCESSIVE_LOAD);
  for (const { writer } of streams) writer.endSync();
  for (const reply of await Promise.all(streams.map(readDoq))) expect(decode(reply).rcode).toBe("NOERROR");
});

test("a connection is kept until tcp_idle_timeout, and no longer", async () => {
  await using resolver = await serving(undefined, "tcp_idle_timeout = 200");
  const [older] = await resolver.served("127.0.0.1");
  resolver.clock.advance(10);
  const [newer] = await resolver.served("127.0.0.1");
  resolver.clock.advance(190);
  expect(await codeOf(older)).toBe(NO_ERROR);
  expect(await rcodeFor(newer)).toBe("NOERROR");
});

test.each([
  ["unfinished", {}, { fin: false }],
  // The client takes in all that it is sent, so only a window of nothing keeps a reply unread.
  ["unread", { transportParams: { initialMaxStreamDataBidiLocal: 0 } }, {}],
])("a stream may stay %s until tcp_idle_timeout, however busy its connection", async (_, settings, ending) => {
  await using resolver = await serving(undefined, "tcp_idle_timeout = 200");
  let heard = 0;
  const beHeard = async (client) => {
    await client.open(asked(`n${heard}.test`));
    await resolver.waitingFor(++heard);
  };
  const dangling = async () => {
    const client = await resolver.connect(settings);
    await client.open(asked("localhost"), ending);
    await beHeard(client);
    return client;
  };
  const older = await dangling();
  resolver.clock.advance(10);
  const newer = await dangling();
  await beHeard(older);
  resolver.clock.advance(190);
  expect(await codeOf(older)).toBe(PROTOCOL_ERROR);
  await beHeard(newer);
});
