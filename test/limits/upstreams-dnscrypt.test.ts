/** The limits on DNSCrypt upstreams, at their edge and just past it. docs/reference/limits.md lists them. */
import { expect, test } from "bun:test";
import { splitControl } from "../../src/upstreams/dnscrypt/control.ts";
import { query, times } from "../support/dns.ts";
import { client } from "../support/dnscrypt-client.ts";
import { ticketBlock } from "../support/dnscrypt-pq.ts";
import { mockRelay } from "../support/dnscrypt-relay.ts";
import { dnscryptProvider, mockDnscrypt } from "../support/dnscrypt.ts";
import { eventually } from "../support/harness.ts";
import { outcomeOf, replyOfSize, tally } from "./upstream-clients.ts";

/** The magic, the nonce, the tag and the padding that the mock puts around a reply. */
const SEAL_BYTES = 8 + 24 + 16 + 3;

test("a server gets 512 TCP connections at once, and no more", async () => {
  using mock = await mockDnscrypt();
  using crypt = client(mock, { force_tcp: true });
  const exchanges = times(513, () => crypt.ask());
  expect(await tally(exchanges)).toEqual({ NOERROR: 512, "too many TCP connections are open": 1 });
});

test("late queries are repeated over TCP while fewer than 256 connections are open", async () => {
  using mock = await mockDnscrypt();
  using crypt = client(mock);
  await crypt.ask();
  mock.drops = ({ name }) => name === "slow.test";
  const exchange = { query: query("slow.test"), timeoutMs: 8000, succeed() {}, fail() {} };
  for (const pending of times(257, () => crypt.transport.send(exchange))) pending.repeat();
  const overTcp = () => mock.requests.filter(({ name, tcp }) => tcp && name === "slow.test");
  await eventually(() => expect(overTcp()).toHaveLength(256));
  await crypt.insist("a.test");
  expect(overTcp()).toHaveLength(256);
});

test("a certificate fetch tries 4 relays, and all fetches together 16 of 17", async () => {
  using stack = new DisposableStack();
  const mock = stack.use(await mockDnscrypt());
  mock.certificates = [(await dnscryptProvider()).issue()];
  const relays = [];
  for (let n = 0; n < 17; n++) relays.push(stack.use(await mockRelay()));
  using crypt = client(mock, { relays: relays.map(({ endpoint }) => endpoint) });
  const tried = [];
  for (let fetches = 0; fetches < 6; fetches++) {
    expect(await outcomeOf(crypt.ask())).toContain("signed by the stamp's key");
    tried.push(relays.filter(({ packets }) => packets.length > 0).length);
    crypt.clock.advance(1);
  }
  expect(tried).toEqual([4, 7, 10, 13, 16, 16]);
});

test.each([
  [4096, false],
  [1252, true],
])("an answer through a relay may fill %d bytes (fragments blocked: %p)", async (bytes, fragmentsBlocked) => {
  using mock = await mockDnscrypt((request) => replyOfSize(request, parseInt(request.name) - SEAL_BYTES));
  using relay = await mockRelay();
  using crypt = client(mock, { relays: [relay.endpoint], fragmentsBlocked });
  expect(await outcomeOf(crypt.ask(`${bytes}.test`))).toBe("NOERROR");
  expect(await outcomeOf(crypt.ask(`${bytes + 1}.test`))).toContain("truncated");
});

test("a ticket may have 1,120 bytes, and a longer one is ignored", () => {
  const split = (bytes) => {
    const block = ticketBlock(Buffer.alloc(bytes), 60);
    return splitControl(Uint8Array.of(block.length >> 8, block.length, ...block));
  };
  expect(split(1120).grant.ticket).toHaveLength(1120);
  expect(split(1121)).toEqual({ message: new Uint8Array() });
});

test("a certificate fetch starts a second after the last, and no sooner", async () => {
  using mock = await mockDnscrypt();
  mock.certificates = [(await dnscryptProvider()).issue()];
  using crypt = client(mock, { force_tcp: true });
  const fetches = [];
  for (const ms of [0, 999, 1000]) {
    crypt.clock.now = () => ms;
    await outcomeOf(crypt.ask());
    fetches.push(mock.plaintext.length);
  }
  expect(fetches).toEqual([1, 1, 2]);
});

test("the 33rd certificate of a reply is ignored, although it is the newest", async () => {
  using mock = await mockDnscrypt();
  mock.certificates = times(33, (n) => mock.issue({ serial: n + 1 }));
  using crypt = client(mock, { force_tcp: true });
  await crypt.ask();
  expect(mock.requests[0].certificate.serial).toBe(32);
});
