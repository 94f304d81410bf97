/** A DNS tree of its own on loopback: signed by BIND's tools, served by NSD, and resolved by Unbound. */
import { readFileSync } from "node:fs";
import packet from "dns-packet";
import { decode, sendTcp } from "./dns.ts";
import { freePort, lacks, run, scratchFolder } from "./harness.ts";
import { encodeReply, mockUpstream } from "./mock-upstream.ts";
import { startPeer } from "./peers.ts";
import { startResolver } from "./resolver.ts";

export const lacksSigningPeers = () => lacks("dnssec-signzone", "nsd", "unbound");

const absolute = (origin) => (origin === "." ? "." : `${origin}.`);
const depthOf = (origin) => (origin === "." ? 0 : origin.split(".").length);
const isBelow = (origin, parent) => origin !== parent && (parent === "." || origin.endsWith(`.${parent}`));

async function tool(folder, ...command) {
  const { status, stdout, stderr } = await run(command, { cwd: folder.root });
  if (status !== 0) throw new Error(`${command.join(" ")}: ${stderr}`);
  return stdout.trim();
}

/**
 * Signs `zones`, a map from origin to settings, each with the delegations to those below it. The root is added.
 *
 * - `records`: master-file text, beside an SOA, an NS and a TTL of 300.
 * - `unsigned`, or `island` for a signed zone without a DS record.
 * - `algorithm` and `digest`, by BIND's names, and `signArgs` for dnssec-signzone, such as `NSEC3`.
 * - `editZone(text)` changes the signed zone, one record a line, and `editDs(text)` what the parent gets.
 *
 * Each zone comes back with its `text`, its `ds` record and the names of its `keys` in `folder`.
 */
export async function signZones(zones) {
  const folder = scratchFolder();
  const all = Object.entries({ ".": {}, ...zones }).map(([origin, zone]) => ({ origin, ...zone }));
  all.sort((x, y) => depthOf(y.origin) - depthOf(x.origin));
  for (const zone of all) {
    const children = all.filter((child) => all.find(({ origin }) => isBelow(child.origin, origin)) === zone);
    const delegations = children.map(
      ({ origin, ds, island }) => `${absolute(origin)} NS ns.invalid.\n${island ? "" : (ds ?? "")}`,
    );
    const apex = "$TTL 300\n@ SOA ns.invalid. admin.invalid. 1 3600 600 86400 300\n@ NS ns.invalid.";
    zone.text = [apex, zone.records ?? "", ...delegations, ""].join("\n").replace(/^[ \t]+/gm, "");
    if (!zone.unsigned) await sign(zone, folder);
  }
  return { ...folder, zones: Object.fromEntries(all.map((zone) => [zone.origin, zone])) };
}

export const NSEC3 = ["-3", "-", "-H", "0"];
export const OPT_OUT = [...NSEC3, "-A"];

async function sign(zone, folder) {
  const { algorithm = "ECDSAP256SHA256", digest = "SHA-256", signArgs = [] } = zone;
  const { editZone = (text) => text, editDs = (text) => text } = zone;
  const origin = absolute(zone.origin);
  const keygen = ["dnssec-keygen", "-q", "-a", algorithm, ...(algorithm.includes("RSA") ? ["-b", "2048"] : [])];
  zone.keys = [await tool(folder, ...keygen, "-f", "KSK", origin), await tool(folder, ...keygen, origin)];
  const published = zone.keys.map((key) => readFileSync(folder.path(`${key}.key`), "utf8"));
  const file = folder.write(`${origin}zone`, [zone.text, ...published].join("\n"));
  const options = ["-q", "-P", "-n", "1", "-O", "full", "-f", "-", "-o", origin, ...signArgs];
  zone.text = editZone(`${await tool(folder, "dnssec-signzone", ...options, file, ...zone.keys)}\n`);
  zone.ds = editDs(await tool(folder, "dnssec-dsfromkey", "-a", digest, `${zone.keys[0]}.key`));
}

export async function startNsd(zones) {
  const port = await freePort();
  const files = Object.fromEntries(Object.values(zones).map(({ origin, text }) => [`${absolute(origin)}zone`, text]));
  const config = `
    server:
      ip-address: 127.0.0.1@${port}
      username: ""
      database: ""
      pidfile: ""
      xfrdfile: ""
      zonelistfile: "zones.list"
      zonesdir: "."
      xfrdir: "."
      rrl-ratelimit: 0
    remote-control:
      control-enable: no
    ${Object.keys(zones)
      .map((origin) => `zone:\n name: "${absolute(origin)}"\n zonefile: "${absolute(origin)}zone"`)
      .join("\n")}`;
  const peer = await startPeer(port, { ...files, "nsd.conf": config }, () => ["nsd", "-d", "-c", "nsd.conf"]);
  // It has children, which only an orderly end takes along.
  const stop = () => (peer.child.kill(), peer.child.exited.then(peer.stop));
  return { ...peer, stop, [Symbol.asyncDispose]: stop };
}

/** `server` adds to that clause, and `clauses` must say where every name is to be asked. */
export async function startUnbound(server, clauses, files = {}) {
  const port = await freePort();
  const config = `
    server:
      interface: 127.0.0.1@${port}
      username: ""
      chroot: ""
      directory: ""
      pidfile: ""
      use-syslog: no
      do-ip6: no
      do-not-query-localhost: no
      qname-minimisation: no
      local-zone: "test." nodefault
      ${server}
    ${clauses}`;
  const peer = await startPeer(port, { ...files, "unbound.conf": config }, () => [
    "unbound",
    "-d",
    "-c",
    "unbound.conf",
  ]);
  return { ...peer, url: `udp://127.0.0.1:${port}` };
}

/** The whole tree. `recursor` does not validate, and `anchor` is the root's DS record. */
export async function startTree(zones) {
  await using stack = new AsyncDisposableStack();
  const signed = stack.use(await signZones(zones));
  const nsd = stack.use(await startNsd(signed.zones));
  const stubs = Object.keys(signed.zones).map(
    (origin) => `stub-zone:\n name: "${absolute(origin)}"\n stub-addr: 127.0.0.1@${nsd.port}`,
  );
  const recursor = stack.use(await startUnbound('module-config: "iterator"', stubs.join("\n")));
  const anchor = signed.zones["."].ds;
  const owned = stack.move();
  return {
    zones: signed.zones,
    folder: signed,
    nsd,
    recursor,
    anchor,
    /** A mock in front of the recursor. `tamper(reply, request)` gives a mock's script, or nothing for the true reply. */
    async relay(tamper = () => undefined) {
      const relay = await mockUpstream(async (request) => {
        const bytes = await sendTcp(recursor.port, request.bytes);
        return (bytes && (await relay.tamper(decode(bytes), request))) ?? bytes;
      });
      return Object.assign(relay, { tamper });
    },
    /** A resolver that validates from this tree's root. `dnssec` adds to that table, in which ranges are off unless it sets them. */
    validator(toml = "", upstreams = [recursor], { dnssec = "", files = {}, start = startResolver, ...options } = {}) {
      const ranges = dnssec.includes("aggressive_nsec") ? "" : "aggressive_nsec = false\n";
      const table = `[dnssec]\nvalidate = true\ntrust_anchor_file = 'anchors'\n${ranges}${dnssec}`;
      return start(`${toml}\n${table}`, upstreams, { ...options, files: { anchors: anchor, ...files } });
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

/** For `tamper`: the reply with `edit(record)` in the place of each record. It gives a record, a list, or nothing. */
export function edited(reply, edit, { rcode = reply.flags & 15 } = {}) {
  const [answers, authorities] = [reply.answers, reply.authorities].map((all) =>
    all.flatMap((each) => edit(each) ?? []),
  );
  const flags = reply.flags & packet.CHECKING_DISABLED;
  return encodeReply(reply, { rcode, flags, answers, authorities });
}

export const stripped = (reply) =>
  edited(reply, (record) => (/^(RRSIG|NSEC3?)$/.test(record.type) ? undefined : record));
