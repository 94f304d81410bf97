/** Lease files, with clients on loopback addresses. network.test.ts has real links and a real DHCP server. */
import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { DeviceDirectory } from "../../src/policy/devices/directory.ts";
import { KnownDevices } from "../../src/policy/devices/known.ts";
import { parseLeases } from "../../src/policy/devices/leases.ts";
import { formatAddress } from "../../src/wire/address.ts";
import { times } from "../support/dns.ts";
import { eventually, freePort } from "../support/harness.ts";
import { problemsIn, resolverWith } from "../support/resolver.ts";

const MAC = "02:00:00:00:00:01";
const SOON = Math.floor(Date.now() / 1000) + 3600;
const KEA = "address,hwaddr,client_id,valid_lifetime,expire,subnet_id,fqdn_fwd,fqdn_rev,hostname,state,user_context\n";
const dnsmasq = (address, name, mac = MAC) => `${SOON} ${mac} ${address} ${name} *\n`;
const kea = (address, name, lifetime = 3600) => `${address},${MAC},,${lifetime},${SOON},1,0,0,${name}.lan.,0,\n`;
const isc = (address, name, state = "active") => `lease ${address} {
  ends 4 ${new Date(SOON * 1000).toISOString().slice(0, 19).replaceAll("-", "/").replace("T", " ")};
  binding state ${state};
  next binding state free;
  hardware ethernet ${MAC};
  uid "\\001}{;";
  client-hostname "${name}";
}
`;
const FORMATS = {
  dnsmasq: dnsmasq("127.0.0.9", "*", "02:00:00:00:00:09") + dnsmasq("127.0.0.2", "Tablet"),
  Kea: KEA + kea("127.0.0.3", "tablet") + kea("127.0.0.2", "Tablet") + kea("127.0.0.3", "tablet", 0),
  ISC: `# dhcpd.leases(5)\nauthoring-byte-order little-endian;\n${isc("127.0.0.3", "tablet")}${isc("127.0.0.2", "Tablet")}${isc("127.0.0.3", "tablet", "free")}`,
};

const toml = (devices = "'tablet'") => `blocked_query_response = 'refused'
  [devices]
  lease_files = ['leases']
  domain = 'home.arpa'
  [lists.games]
  rules = ['games.example.com']
  [clients.default]
  lists = []
  [clients.kids]
  devices = [${devices}]
  `;
const start = (files, text = toml()) => resolverWith(undefined, text, { files });
const isKid = async (resolver, from) => (await resolver.ask("games.example.com", "A", { from })).rcode === "REFUSED";
const data = async (resolver, name, type = "A") =>
  (await resolver.ask(name, type)).answers.map((record) => record.data);

test.each(Object.entries(FORMATS))("%s: a lease chooses the group and is served until it expires", async (_, text) => {
  await using resolver = await start({ leases: `\uFEFF${text.replaceAll("\n", "\r\n")}` });
  expect([await isKid(resolver, "127.0.0.2"), await isKid(resolver, "127.0.0.3")]).toEqual([true, false]);
  expect(await data(resolver, "TABLET.home.arpa")).toEqual(["127.0.0.2"]);
  expect(await data(resolver, "2.0.0.127.in-addr.arpa", "PTR")).toEqual(["tablet.home.arpa"]);
  expect(await resolver.ask("tablet.home.arpa", "AAAA")).toMatchObject({ rcode: "NOERROR", answers: [] });
  expect((await resolver.ask("other.home.arpa")).rcode).toBe("NXDOMAIN");
  resolver.clock.advance(3700);
  await eventually(async () => expect(await isKid(resolver, "127.0.0.2")).toBe(false));
  expect((await resolver.ask("tablet.home.arpa")).rcode).toBe("NXDOMAIN");
});

test.each(Object.entries(FORMATS))("%s: a file cut anywhere gives only leases that the whole one has", (_, text) => {
  const whole = parseLeases(text);
  for (let end = text.indexOf("\n", 20); end < text.length; end++)
    for (const lease of parseLeases(text.slice(0, end))) expect(whole).toContainEqual(lease);
});

test.each(["dhcpd.leases", "kea-leases4.csv"])("%s, as ISC dhcpd 4.4.3 or Kea 2.2.0 wrote it", async (file) => {
  const leases = parseLeases(await Bun.file(`${import.meta.dir}/written/${file}`).text());
  expect(leases).toMatchObject([
    { address: "192.0.2.50", mac: MAC, name: "tablet" },
    { address: "192.0.2.51", mac: "02:00:00:00:00:02", name: "laptop" },
  ]);
  expect(new Date(leases[0].expires * 1000).toISOString()).toMatch(/^2026-12-(27T08|26T22):40/);
});

test("a DHCPv6 lease lends its name to the device's other addresses", () => {
  const leases = parseLeases(`duid 00:01:00:01\n${SOON} 1234 fd00:0::5 tablet 00:03:00:01\n`);
  const directory = new DeviceDirectory(leases, new Map(["fd00::5", "10.0.0.5"].map((address) => [address, MAC])));
  expect(directory.addressesOf("Tablet").map(formatAddress)).toEqual(["fd00::5", "10.0.0.5"]);
});

test("256 queries wait for their devices, and not for ever", async () => {
  const devices = new KnownDevices(undefined, () => new Promise(() => {}));
  const waits = times(257, () => devices.trace(new Int32Array(4)));
  expect(waits.indexOf(undefined)).toBe(256);
  expect(await waits[0]).toBeUndefined();
});

test("a file may come late, change and go, and a reload may renumber the groups", async () => {
  await using resolver = await start({}, `workers = 2\n${toml("'02-00-00-00-00-01'")}`);
  await resolver.logged(/leases does not exist/);
  resolver.folder.write("leases", dnsmasq("127.0.0.2", "*"));
  await eventually(async () => expect(await isKid(resolver, "127.0.0.2")).toBe(true));
  resolver.folder.write("leases", dnsmasq("127.0.0.4", "tablet"));
  await eventually(async () => expect(await isKid(resolver, "127.0.0.2")).toBe(false));
  rmSync(resolver.folder.path("leases"));
  await resolver.logged(/devices: .*leases does not exist/);
  const config = await Bun.file(resolver.folder.path("resolver.toml")).text();
  const guests = "[clients.guests]\nmatch = ['127.0.0.4']\nlists = []\n[clients.kids]";
  resolver.folder.write("resolver.toml", config.replace("[clients.kids]", guests));
  expect((await resolver.service.reload()).errors).toEqual([]);
  expect(await Promise.all(times(8, () => isKid(resolver, "127.0.0.4")))).not.toContain(false);
  expect(await data(resolver, "tablet.home.arpa")).toEqual(["127.0.0.4"]);
});

test("the leases that Kea's clean-up has moved aside still count", async () => {
  const older = KEA + kea("127.0.0.2", "tablet") + kea("127.0.0.3", "tablet");
  await using resolver = await start({ "leases.2": older, leases: KEA + kea("127.0.0.3", "tablet", 0) });
  expect(await data(resolver, "tablet.home.arpa")).toEqual(["127.0.0.2"]);
});

test("a device cannot take a name of the operator's, a reserved one, or one that is not a label", async () => {
  const leases = ["nas", "wpad", "\x1b[2J"].map((name, at) => dnsmasq(`10.0.0.${at + 1}`, name)).join("");
  await using resolver = await start({ leases, hosts: "10.0.0.9 nas.home.arpa" }, `hosts_files = ['hosts']\n${toml()}`);
  expect(await data(resolver, "nas.home.arpa")).toEqual(["10.0.0.9"]);
  expect(await data(resolver, "wpad.home.arpa")).toEqual([]);
  expect(await data(resolver, "3.0.0.10.in-addr.arpa", "PTR")).toEqual([]);
});

test("a name has at most 16 addresses, and a file 50,000 leases", async () => {
  const leases = (count) => times(count, (at) => dnsmasq(`10.0.${at >> 8}.${at & 255}`, "tablet")).join("");
  await using resolver = await start({ leases: leases(50_000) });
  expect(await data(resolver, "tablet.home.arpa")).toHaveLength(16);
  resolver.folder.write("leases", leases(50_001));
  await resolver.logged(/50001 leases; the limit is 50000/);
  expect(await data(resolver, "tablet.home.arpa")).toHaveLength(16);
});

test("the busiest clients are labelled", async () => {
  const port = await freePort();
  const admin = `[admin]\nlisten_address = '127.0.0.1:${port}'\ntop = true\n`;
  await using resolver = await start({ leases: FORMATS.dnsmasq }, toml() + admin);
  await isKid(resolver, "127.0.0.2");
  const { tops } = await (await fetch(`http://127.0.0.1:${port}/api/stats`)).json();
  expect(tops.clients).toEqual([{ name: "127.0.0.2", count: 1, device: "tablet" }]);
});

test.each([
  ["[clients.a]\ndevices = ['02:00:00:00:01']", /expected a MAC address, or a lease name/],
  ["[clients.a]\ndevices = ['tablet']", /matches nothing without lease_files/],
  [`[clients.a]\ndevices = ['${MAC}']\n[clients.b]\ndevices = ['0200.0000.0001']`, /is in \[clients.a\] too/],
  ["[devices]\ndomain = 'dhcp.lan'\n[[zone]]\norigin = 'lan'", /the zone lan answers for it/],
  ["[devices]\ndomain = 'lan'", /no effect without lease_files/],
  ["[devices]\nlease_files = ['hosts']", /hosts: it is not a lease file/],
])("%j is reported", async (text, message) => {
  expect(JSON.stringify(await problemsIn(text, { hosts: "10.0.0.1 nas\n" }))).toMatch(message);
});
