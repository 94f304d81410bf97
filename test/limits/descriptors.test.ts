/** No HTTP client may take the descriptors that the rest needs. */
import { expect, test } from "bun:test";
import { fstatSync, openSync, closeSync, readdirSync } from "node:fs";
import net from "node:net";
import { Descriptors } from "../../src/system/descriptors.ts";
import { libc } from "../../src/system/libc.ts";
import { connect } from "../listeners/streams.ts";
import { query, times } from "../support/dns.ts";
import { askDoh } from "../support/doh-client.ts";
import { eventually, freePort } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { startBinary } from "../support/resolver.ts";
import { closedAmong, connectMany, withDescriptors } from "./clients.ts";

const DESCRIPTORS = 256;
const SERVICES = {
  DoH: { limit: 64, toml: (port) => `[local_doh]\nlisten_addresses = ['127.0.0.1:${port}']\ntls = false` },
  admin: { limit: 16, toml: (port) => `[admin]\nlisten_address = '127.0.0.1:${port}'` },
};

/** Connections made all at once, each with the first byte of a request. */
function burst(count, port) {
  const sockets = times(count, () => net.connect({ port, host: "127.0.0.1", localAddress: "127.0.0.2" }));
  for (const socket of sockets)
    socket
      .on("error", () => {})
      .resume()
      .write("G");
  return { [Symbol.dispose]: () => sockets.forEach((socket) => socket.destroy()) };
}

test.each(Object.keys(SERVICES))("a burst of %s connections leaves everyone else served", async (name) => {
  const { limit, toml } = SERVICES[name];
  const port = await freePort();
  using upstream = await mockUpstream();
  const options = { wrap: withDescriptors(DESCRIPTORS) };
  await using resolver = await startBinary(`tcp_idle_timeout = 200\n${toml(port)}`, [upstream], options);
  const open = () => readdirSync(`/proc/${resolver.child.pid}/fd`).length;
  const before = open();
  using modest = await connectMany(2, port, { header: "G" });
  using _hoard = burst(2 * DESCRIPTORS, port);
  await resolver.logged(new RegExp(`over ${limit} ${name} connections`));
  await eventually(() => expect(open()).toBeLessThan(before + limit + 10));

  using client = await connect(resolver.port);
  expect((await client.ask("miss.example")).answers).toHaveLength(1);
  const { status } = await askDoh(port, query("localhost"), { tls: false, wait: 20_000 });
  expect(status).toBe(name === "DoH" ? 200 : 404);
  expect(closedAmong(modest)).toBe(0);
});

test("TCP connections to the same port at another address do not count as DoH", async () => {
  using upstream = await mockUpstream();
  const toml = "[local_doh]\nlisten_addresses = ['127.0.0.3:$PORT']\ntls = false";
  await using resolver = await startBinary(toml, [upstream], { wrap: withDescriptors(DESCRIPTORS) });
  using clients = await connectMany(SERVICES.DoH.limit + 10, resolver.port);
  const hoard = times(SERVICES.DoH.limit + 1, () => net.connect(resolver.port, "127.0.0.3").on("error", () => {}));
  for (const socket of hoard) socket.resume().write("G");
  await eventually(() => expect(hoard.filter((socket) => socket.closed)).toHaveLength(1));
  expect(closedAmong(clients)).toBe(0);
  for (const socket of hoard) socket.destroy();
});

test("a duplicate stays the same file when its original's number is reused", () => {
  const descriptors = new Descriptors();
  const [fd, other] = [openSync("/dev/null", "r"), openSync(import.meta.path, "r")];
  expect(descriptors.list()).toEqual(expect.arrayContaining([fd, other]));
  const seen = [];
  descriptors.withDuplicate(fd, (duplicate) => {
    libc.dup3(other, fd, 0);
    seen.push(fstatSync(fd).isFile(), fstatSync(duplicate).isFile());
  });
  expect(seen).toEqual([true, false]);
  for (const each of [fd, other]) closeSync(each);
  descriptors.close();
});
