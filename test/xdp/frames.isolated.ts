/** `xdp.test.ts` runs this. The client's end sends frames made here, and a tap on ours shows which reach the kernel. */
import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { decode, query, times } from "../support/dns.ts";
import { addressBytes, macBytes, readFrame, udpFrame } from "../support/frames.ts";
import { eventually } from "../support/harness.ts";
import { makeLink, packetSocket, shell } from "./link.ts";
import { inProcess } from "./server.ts";

const hex = (text) => Buffer.from(text, "hex");

describe.each([
  ["driver", 1500],
  ["generic", 65_000],
])("in %s mode", (mode, mtu) => {
  const stack = new AsyncDisposableStack();
  let link, server, wire, tap;
  let nextPort = 2000;

  beforeAll(async () => {
    link = stack.use(await makeLink(0, { mtu }));
    stack.use(await makeLink(1));
    const toml = "listen_addresses = ['0.0.0.0:$PORT', '[::]:$PORT']\nallowed_clients = ['0.0.0.0/0', '::/0']";
    server = stack.use(await inProcess(link, toml));
    await server.logged(new RegExp(`${mode} mode`));
    wire = stack.use(link.within(() => packetSocket("eth0")));
    tap = stack.use(packetSocket("veth0"));
  });
  afterAll(() => stack.disposeAsync());

  /** Each has a source port of its own, by which its reply is known. */
  const fieldsFor = (family, changes = {}) => ({
    fromMac: link.clientMac,
    toMac: link.serverMac,
    from: family === 4 ? "10.0.0.2" : "fd00:1::2",
    to: family === 4 ? "10.0.0.1" : "fd00:1::1",
    fromPort: nextPort++,
    toPort: server.port,
    payload: query("localhost"),
    ...changes,
  });
  const replyTo = ({ fromPort }) =>
    wire
      .frames()
      .map(readFrame)
      .find((frame) => frame?.toPort === fromPort);

  /** Sends a frame. Once a good query behind it has been answered, its fate is known. */
  async function fateOf(fields, frame = udpFrame(fields)) {
    const behind = fieldsFor(4);
    const seen = tap.frames().length;
    wire.send(frame);
    wire.send(udpFrame(behind));
    await eventually(() => expect(replyTo(behind)).toBeDefined());
    // The kernel takes a VLAN tag off, and may trim the padding, before a tap sees the frame.
    const untagged = Buffer.concat([frame.subarray(0, 12), frame.subarray(12 + (fields.tag?.length ?? 0))]);
    if (
      tap
        .frames()
        .slice(seen)
        .some((each) => each.equals(untagged))
    )
      return "passed";
    return replyTo(fields) ? "answered" : "dropped";
  }

  test.each([
    [4, "a plain query", {}],
    [6, "a plain query", {}],
    [4, "no UDP checksum", { checksum: () => 0 }],
    [4, "Don't Fragment", { fragment: 0x4000 }],
    [4, "padding after the datagram", { padding: Buffer.alloc(9, 0xff) }],
    [6, "padding after the datagram", { padding: Buffer.alloc(9, 0xff) }],
    [4, "an odd length", { payload: query("a.localhost", "A", { edns: false }) }],
    [6, "an even length", { payload: query("ab.localhost", "A", { edns: false }) }],
    [4, "a sender behind a router", { from: "198.51.100.7", fromMac: "02:00:00:00:00:77" }],
    [6, "a sender behind a router", { from: "2001:db8::7", fromMac: "02:00:00:00:00:77" }],
    [4, "the address of another interface as target", { to: "10.0.1.1" }],
    [6, "link-local addresses", { from: "fe80::2", to: "fe80::1" }],
  ])("IPv%d with %s is answered, the way that it came", async (family, _, changes) => {
    const fields = fieldsFor(family, changes);
    expect(await fateOf(fields)).toBe("answered");
    const reply = replyTo(fields);
    expect(reply).toMatchObject({
      toMac: macBytes(fields.fromMac),
      fromMac: macBytes(link.serverMac),
      from: addressBytes(fields.to),
      to: addressBytes(fields.from),
      fromPort: server.port,
      hops: 64,
      hasChecksum: true,
      isIntact: true,
    });
    expect(decode(reply.payload)).toMatchObject({ id: fields.payload.readUInt16BE(0), data: ["127.0.0.1"] });
  });

  test.each([
    [4, "More Fragments", { fragment: 0x2000 }],
    [4, "a fragment offset", { fragment: 1 }],
    [4, "options", { options: hex("01010100") }],
    [6, "a fragment header", { protocol: 44, options: hex("1100000000000001") }],
    [6, "hop-by-hop options", { protocol: 0, options: hex("1100010400000000") }],
    [6, "destination options", { protocol: 60, options: hex("1100010400000000") }],
    ...[4, 6].flatMap((family) => [
      [family, "a VLAN tag", { tag: hex("81000007") }],
      [family, "an outer VLAN tag", { tag: hex("88a80007") }],
      [family, "another EtherType", { etherType: 0x88b5 }],
      [family, "another IP version", { firstByte: 0x55 }],
      [family, "another protocol", { protocol: 136 }],
      [family, "another port", { toPort: 9 }],
      [family, "another host's MAC address", { toMac: "02:00:00:00:00:09" }],
      [family, "a MAC address that differs in its first byte", { toMac: "06:00:00:00:00:01" }],
      [family, "the broadcast MAC address", { toMac: "ff:ff:ff:ff:ff:ff" }],
      [family, "a multicast MAC address as source", { fromMac: "01:00:5e:00:00:01" }],
      [family, "an IP length past the frame", { ipLength: 200 }],
      [family, "both lengths past the frame", { ipLength: family === 4 ? 220 : 200, udpLength: 200 }],
      [family, "an IP length of 0", { ipLength: 0 }],
      [family, "both lengths short of a UDP header", { ipLength: family === 4 ? 27 : 7, udpLength: 7 }],
      [family, "a UDP length past the packet", { udpLength: 200 }],
      [family, "a UDP length short of the packet", { udpLength: 20 }],
      [family, "an unfinished checksum", { checksum: (_, unfinished) => unfinished }],
    ]),
    ...["10.0.0.9", "10.0.1.2", "10.0.0.255", "255.255.255.255", "224.0.0.251", "127.0.0.1", "0.0.0.0"].map((to) => [
      4,
      `the target ${to}`,
      { to },
    ]),
    ...["fd00:1::9", "fd00:2::2", "fd01:1::1", "ff02::1", "::1", "::", "::ffff:a00:1"].map((to) => [
      6,
      `the target ${to}`,
      { to },
    ]),
    ...[
      "127.0.0.1",
      "127.9.9.9",
      "0.0.0.0",
      "224.0.0.1",
      "255.255.255.255",
      "10.0.0.255",
      "10.0.0.1",
      "10.0.1.1",
      "10.0.1.2",
    ].map((from) => [4, `the source ${from}`, { from }]),
    ...["::1", "::", "ff02::1", "::ffff:7f00:1", "::ffff:a00:2", "fd00:1::1", "fd00:2::1", "fd00:2::2"].map((from) => [
      6,
      `the source ${from}`,
      { from },
    ]),
  ])("IPv%d with %s goes to the kernel untouched", async (family, _, changes) => {
    expect(await fateOf(fieldsFor(family, changes))).toBe("passed");
  });

  test.each([4, 6])("IPv%d that is cut short anywhere goes to the kernel", async (family) => {
    const fields = fieldsFor(family);
    const frame = udpFrame(fields);
    const seen = tap.frames().length;
    const cuts = times(frame.length - 14, (n) => frame.subarray(0, 14 + n));
    for (const cut of cuts) wire.send(cut);
    await eventually(() => expect(tap.frames().slice(seen)).toEqual(expect.arrayContaining(cuts)));
    expect(replyTo(fields)).toBeUndefined();
  });

  test.each([
    [4, "a wrong UDP checksum", { checksum: (right) => right ^ 0x100 }],
    [6, "a wrong UDP checksum", { checksum: (right) => right ^ 0x100 }],
    [6, "no UDP checksum", { checksum: () => 0 }],
    [4, "a wrong header checksum", { headerChecksum: 1 }],
    [4, "source port 0", { fromPort: 0 }],
    [4, "no payload", { payload: Buffer.alloc(0) }],
    [6, "no payload", { payload: Buffer.alloc(0) }],
  ])("IPv%d with %s gets no reply", async (family, _, changes) => {
    const fields = fieldsFor(family, changes);
    await fateOf(fields);
    expect(replyTo(fields)).toBeUndefined();
  });

  test("traffic that this host only routes is forwarded", async () => {
    await shell("echo 1 > /proc/sys/net/ipv4/ip_forward");
    using onward = packetSocket("veth1");
    const fields = fieldsFor(4, { to: "10.0.1.2" });
    wire.send(udpFrame(fields));
    await eventually(() =>
      expect(onward.frames().map(readFrame)).toContainEqual(expect.objectContaining({ payload: fields.payload })),
    );
  });

  test("frames that get no reply are used again", async () => {
    const spoiled = [{ checksum: (right) => right ^ 0x100 }, { payload: Buffer.of(1) }].map((changes) =>
      udpFrame(fieldsFor(4, changes)),
    );
    for (let round = 0; round < 90; round++) {
      for (let n = 0; n < 100; n++) wire.send(spoiled[n % 2]);
      await server.ask("localhost");
    }
    await server.untilOnXdp();
    expect(server.logs.join("\n")).not.toMatch(/died|a query failed/);
  });
});
