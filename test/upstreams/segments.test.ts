/** Sending a run of datagrams as one must change nothing for whoever receives them. */
import { expect, spyOn, test } from "bun:test";
import { Datagrams } from "../../src/system/datagrams.ts";
import { Clock } from "../../src/system/clock.ts";
import { UdpPool } from "../../src/upstreams/net/udp-pool.ts";
import { UdpExchange } from "../../src/upstreams/net/udp-socket.ts";
import { times } from "../support/dns.ts";
import { eventually } from "../support/harness.ts";

class Filled extends UdpExchange {
  constructor(readonly bytes) {
    super();
  }
  encode(packet) {
    packet.set(this.bytes);
    return this.bytes.length;
  }
  accept = () => false;
  fail() {}
}

test.each([
  ["of one padded size", times(16, () => 512), [true]],
  ["in two runs", times(20, () => 1252), [true, true]],
  ["of several sizes", [512, 512, 704, 512], [false]],
  ["with a shorter last one", [704, 704, 512], [false]],
  ["that are not padded", [40, 40, 40], [false]],
  ["that are too much for the kernel to take as one", times(16, () => 4096), [false]],
])("datagrams %s arrive as they were written", async (_, sizes, segmented) => {
  const received = [];
  const data = (_socket, datagram) => void received.push(datagram.toHex());
  const server = await Bun.udpSocket({ hostname: "127.0.0.1", socket: { data } });
  const pool = new UdpPool({ host: "127.0.0.1", port: server.port }, 0, new Clock());
  using spy = spyOn(Datagrams.prototype, "sendSegmented");
  using stack = new DisposableStack();
  stack.defer(() => (pool.close(), server.close()));
  const sent = sizes.map((size, n) => Buffer.alloc(size, `${n},`));
  for (const bytes of sent) pool.send(new Filled(bytes));
  await eventually(() => expect(received).toEqual(sent.map((bytes) => bytes.toHex())));
  expect(spy.mock.results.map(({ value }) => value)).toEqual(segmented);
});
