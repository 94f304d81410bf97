/** The frames that XDP takes. The parser must agree with the tests' own, and keep within the frames that it is given. */
import assert from "node:assert/strict";
import { UdpPeer } from "../../src/listeners/udp-batch.ts";
import { Frames } from "../../src/listeners/xdp/frame.ts";
import { Packet } from "../../src/query/packet.ts";
import { addressToBytes } from "../../src/wire/address.ts";
import { query } from "../support/dns.ts";
import { addressBytes, ETHERNET_BYTES, readFrame, udpFrame, withChecksums } from "../support/frames.ts";
import { MAX_INPUT_BYTES } from "./mutator.ts";

const REPLY_AT = 0;
const MAPPED = addressBytes("::ffff:0:0").subarray(0, 12);
const FILLER = 0xa5;

/** Returns whether the frame is taken for a query. If so, it is answered with `answer`, or else with its own payload. */
export function checkFrame(frame, { answer = undefined, mtu = 1500 } = {}) {
  // The frame ends where the memory does, so that a read past it throws.
  const queryAt = 2048;
  const memory = Buffer.from(new ArrayBuffer(queryAt + frame.length)).fill(FILLER);
  memory.set(frame, queryAt);
  const frames = new Frames(memory.buffer);
  const [packet, peer, local] = [new Packet(MAX_INPUT_BYTES), new UdpPeer(), new UdpPeer()];
  const expected = readFrame(frame);
  const isQuery = Boolean(
    expected?.isIntact && expected.fromPort !== 0 && !expected.from.subarray(0, 12).equals(MAPPED),
  );
  assert.equal(frames.readQuery(queryAt, frame.length, packet, peer), isQuery);
  if (!isQuery) return false;

  frames.readDestination(queryAt, local);
  assert(expected.payload.equals(packet.bytes.subarray(0, packet.length)));
  assert(expected.from.equals(addressToBytes(peer.address).subarray(-expected.from.length)));
  assert.deepEqual([peer.port, local.port], [expected.fromPort, expected.toPort]);

  const payload = Buffer.from(answer ?? expected.payload);
  const length = frames.writeReply(REPLY_AT, queryAt, packet.fill(payload), mtu);
  const packetBytes = (expected.from.length === 4 ? 28 : 48) + payload.length;
  assert.equal(length, packetBytes > mtu ? 0 : ETHERNET_BYTES + packetBytes);
  assert(memory.subarray(length, queryAt).every((byte) => byte === FILLER) && memory.subarray(queryAt).equals(frame));
  if (length === 0) return true;
  assert.deepEqual(readFrame(memory.subarray(REPLY_AT, length)), {
    toMac: expected.fromMac,
    fromMac: expected.toMac,
    from: expected.to,
    to: expected.from,
    fromPort: expected.toPort,
    toPort: expected.fromPort,
    payload,
    hops: 64,
    hasChecksum: true,
    isIntact: true,
  });
  return true;
}

/** Each input is tried as it is, and with its checksums mended, since few would get past them otherwise. */
export function frames() {
  const ends = { fromMac: "02:00:00:00:00:02", toMac: "02:00:00:00:00:01", fromPort: 4000, toPort: 53 };
  const payload = query("example.com").fill(0, 0, 2);
  const IPv4 = { ...ends, payload, from: "192.0.2.2", to: "192.0.2.1" };
  const IPv6 = { ...ends, payload, from: "2001:db8::2", to: "2001:db8::1" };
  return {
    seeds: [IPv4, { ...IPv4, checksum: () => 0 }, IPv6, { ...IPv6, padding: Buffer.alloc(5) }].map(udpFrame),
    run: (frame) => [checkFrame(frame), checkFrame(withChecksums(frame))].includes(true),
  };
}
