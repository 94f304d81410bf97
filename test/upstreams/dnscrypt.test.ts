import { describe, expect, test } from "bun:test";
import { client, sized } from "../support/dnscrypt-client.ts";
import { dnscryptProvider, dnsdistDnscrypt, mockDnscrypt } from "../support/dnscrypt.ts";
import { eventually, lacks } from "../support/harness.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";

const ADDRESS = ["192.0.2.1"];

const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
const overUdp = (requests) => requests.filter((request) => !request.tcp);
const unixNow = () => Math.floor(Date.now() / 1000);

async function usesSerial(crypt, mock, serial) {
  await eventually(async () => {
    await crypt.ask();
    expect(mock.requests.at(-1).certificate.serial).toBe(serial);
  });
}

describe.skipIf(lacks("dnsdist"))("dnsdist", () => {
  const modes = [
    {},
    { force_tcp: true },
    { dnscrypt_ephemeral_keys: true },
    { fragmentsBlocked: true },
    { pqdnscrypt: true },
  ];
  test.each([1, 2])("answers small and large with construction %d, in every mode", async (version) => {
    using backend = await mockUpstream(sized);
    await using peer = await dnsdistDnscrypt(backend.port, { version });
    for (const mode of modes) {
      using crypt = client(peer, mode);
      const replies = await many(10, (index) => crypt.ask(`n${index}.test`));
      replies.forEach((reply, index) => expect(reply.answers).toMatchObject([a(`n${index}.test`)]));
      for (const size of [900, 900, 1150, 3000, 6816])
        expect((await crypt.ask(`${size}.test`)).data[0].length).toBe(size);
      expect((await crypt.ask()).data).toEqual(ADDRESS);
      expect(backend.requests.at(-1).tcp).toBe(mode.force_tcp === true);
    }
  });
});

describe("certificates", () => {
  test("are fetched once, on first use, and nothing else is sent in the clear", async () => {
    using mock = await mockDnscrypt();
    using idle = client(mock);
    using crypt = client(mock);
    idle.pass(100_000);
    await many(20, () => crypt.ask());
    expect(overUdp(mock.plaintext).length).toBe(1);
    for (const request of mock.plaintext)
      expect(request).toMatchObject({ name: mock.providerName, questionType: "TXT" });
    expect(new Set(mock.requests.map((request) => request.clientKey)).size).toBe(1);
  });

  test("rank by serial and then construction among the valid and signed, even too many for UDP", async () => {
    using mock = await mockDnscrypt();
    const best = mock.issue({ serial: 20, version: 2 });
    mock.certificates = [
      best,
      mock.issue({ serial: 20, version: 1 }),
      mock.issue({ serial: 21, start: unixNow() + 3600 }),
      mock.issue({ serial: 22, start: 1, end: 2 }),
      (await dnscryptProvider()).issue({ serial: 23 }),
      ...(await many(10, (serial) => mock.issue({ serial }))),
    ];
    using crypt = client(mock);
    await crypt.ask();
    expect(mock.requests[0].certificate).toBe(best);
  });

  test("from another provider are refused, and asked for at most once a second", async () => {
    using mock = await mockDnscrypt();
    mock.certificates = [(await dnscryptProvider()).issue()];
    using crypt = client(mock);
    crypt.clock.now = () => 0;
    for (let tries = 0; tries < 5; tries++) await expect(crypt.ask()).rejects.toThrow("signed by the stamp's key");
    expect([overUdp(mock.plaintext).length, mock.requests.length, crypt.warnings.length]).toEqual([1, 0, 1]);
    mock.certificates = [mock.issue()];
    crypt.clock.now = () => 1000;
    expect((await crypt.ask()).data).toEqual(ADDRESS);
  });

  test("with a weak key are refused", async () => {
    using mock = await mockDnscrypt();
    mock.certificates = [mock.issue({ key: Buffer.alloc(32) })];
    using crypt = client(mock);
    await expect(crypt.ask()).rejects.toThrow("cannot get a certificate");
  });

  test("that do not come hold a query only for its own timeout, and do not delay recovery", async () => {
    using mock = await mockDnscrypt();
    mock.drops = () => true;
    using crypt = client(mock, { timeout: 60_000 });
    const patient = crypt.ask("a.test", 60_000);
    await expect(crypt.ask("a.test", 20)).rejects.toThrow("timed out");
    await eventually(() => expect(mock.plaintext.length).toBe(2));
    mock.drops = () => false;
    crypt.pass(1);
    for (const reply of await Promise.all([crypt.ask(), patient])) expect(reply.data).toEqual(ADDRESS);
  });

  test.each([
    ["after cert_refresh_delay", 86_400, 240 * 60],
    ["before they expire", 600, 301],
  ])("are refreshed %s", async (_when, lifetime, wait) => {
    using mock = await mockDnscrypt();
    mock.certificates = [mock.issue({ end: unixNow() + lifetime })];
    using crypt = client(mock);
    await crypt.ask();
    mock.certificates.push(mock.issue({ serial: 2 }));
    crypt.pass(wait - 60);
    await crypt.ask();
    expect(overUdp(mock.plaintext).length).toBe(1);
    crypt.pass(60);
    await usesSerial(crypt, mock, 2);
  });

  test("are refreshed after repeated timeouts", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    await crypt.ask();
    mock.certificates = [mock.issue({ serial: 2 })];
    crypt.pass(1);
    await many(3, () => expect(crypt.ask("a.test", 20)).rejects.toThrow("timed out"));
    await eventually(() => crypt.ask("a.test", 200));
    expect(mock.requests.at(-1).certificate.serial).toBe(2);
  });

  test("outlive a failed refresh, which is tried again", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    await crypt.ask();
    const [held] = mock.certificates;
    mock.certificates = [{ ...held, bytes: Buffer.alloc(124) }];
    crypt.pass(240 * 60);
    await eventually(() => expect(crypt.warnings.length).toBe(1));
    expect((await crypt.ask()).data).toEqual(ADDRESS);
    mock.certificates = [held, mock.issue({ serial: 2 })];
    crypt.pass(10);
    await usesSerial(crypt, mock, 2);
  });

  test.each([0, Date.now() + 1e10])("out of date at %d blame the clock, until it is right", async (wrong) => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    for (let round = 0; round < 2; round++) {
      crypt.clock.setWall(wrong);
      crypt.pass(1);
      await expect(crypt.ask()).rejects.toThrow("system clock");
      crypt.clock.setWall(Date.now());
      crypt.pass(1);
      expect((await crypt.ask()).data).toEqual(ADDRESS);
    }
  });

  test("out of date serve with cert_ignore_timestamp, until the clock has been right", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock, { cert_ignore_timestamp: true });
    crypt.clock.setWall(0);
    expect((await crypt.ask()).data).toEqual(ADDRESS);
    mock.certificates.push(mock.issue({ serial: 2 }));
    crypt.pass(240 * 60);
    crypt.clock.setWall(Date.now());
    await usesSerial(crypt, mock, 2);
    crypt.pass(200_000);
    await expect(crypt.ask()).rejects.toThrow("system clock");
  });
});

describe("queries", () => {
  test("go over TCP when truncated, and are padded more from then on", async () => {
    using mock = await mockDnscrypt(sized);
    using crypt = client(mock);
    for (const size of [800, 800, 65_000]) expect((await crypt.ask(`${size}.test`)).data[0].length).toBe(size);
    expect(mock.requests.some((request) => request.tcp)).toBe(true);
    expect(overUdp(mock.requests).map((request) => request.size)).toEqual([512, 1024, 1024]);
  });

  test("keep one size where fragments are blocked", async () => {
    using mock = await mockDnscrypt(sized);
    using crypt = client(mock, { fragmentsBlocked: true });
    for (const name of ["3000.test", "a.test"]) await crypt.ask(name);
    expect(overUdp(mock.requests).map((request) => request.size)).toEqual([1252, 1252]);
  });

  test("send no datagram with force_tcp", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock, { force_tcp: true });
    expect((await crypt.ask()).data).toEqual(ADDRESS);
    expect(overUdp([...mock.plaintext, ...mock.requests])).toEqual([]);
  });

  test("each have their own key with dnscrypt_ephemeral_keys", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock, { dnscrypt_ephemeral_keys: true });
    await many(5, () => crypt.ask());
    expect(new Set(mock.requests.map((request) => request.clientKey)).size).toBe(5);
  });

  test("wait past datagrams that do not decrypt", async () => {
    using mock = await mockDnscrypt();
    mock.noise = (packet) => [Buffer.of(0), packet.subarray(0, 40), packet.with(60, packet[60] ^ 1)];
    using crypt = client(mock);
    expect((await crypt.ask()).data).toEqual(ADDRESS);
  });

  test("take no answer to another question", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    await crypt.ask();
    mock.script = () => ({ questions: [{ name: "b.test", type: "A" }] });
    await expect(crypt.ask("a.test", 100)).rejects.toThrow("timed out");
  });

  test("get through when UDP is blocked from the start", async () => {
    using mock = await mockDnscrypt();
    mock.drops = (request) => !request.tcp;
    using crypt = client(mock);
    expect((await crypt.ask()).data).toEqual(ADDRESS);
  });

  test("add TCP while UDP is silent, and leave it when UDP returns", async () => {
    using mock = await mockDnscrypt();
    using crypt = client(mock);
    await crypt.ask();
    mock.drops = (request) => !request.tcp;
    await crypt.ask("a.test", 20).catch(() => {});
    expect((await crypt.ask()).data).toEqual(ADDRESS);
    mock.drops = (request) => request.tcp;
    expect((await crypt.ask()).data).toEqual(ADDRESS);
    await crypt.ask("last.test");
    expect(mock.requests.filter((request) => request.name === "last.test")).toMatchObject([{ tcp: false }]);
  });

  test("fail at once when the server is gone", async () => {
    using mock = await mockDnscrypt();
    using warm = client(mock);
    using cold = client(mock);
    await warm.ask();
    mock.close();
    for (const crypt of [warm, cold]) await expect(crypt.ask("a.test", 60_000)).rejects.toThrow("ECONNREFUSED");
  });

  test("fail on close, whatever they wait for", async () => {
    using mock = await mockDnscrypt();
    using warm = client(mock);
    using cold = client(mock, { timeout: 60_000 });
    await warm.ask();
    mock.drops = () => true;
    const results = Promise.allSettled([warm, cold].map((crypt) => crypt.ask("a.test", 60_000)));
    await eventually(() => expect(overUdp(mock.plaintext).length).toBe(2));
    for (const crypt of [warm, cold]) crypt.transport.close();
    for (const { reason } of await results) expect(reason.message).toContain("closed");
  });
});
