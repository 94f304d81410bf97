import { describe, expect, test } from "bun:test";
import { parseStamp } from "../../src/upstreams/catalog/stamp.ts";
import { ask } from "../support/dns.ts";
import { freePort, lacks } from "../support/harness.ts";
import { imported, serve } from "../support/importing.ts";
import { a, mockUpstream } from "../support/mock-upstream.ts";
import { startPeer } from "../support/peers.ts";

const answering = (ip) =>
  mockUpstream(({ name, questionType }) => ({ answers: questionType === "A" ? [a(name, ip)] : [] }));
const forwarding = (server) => `server:\n${server}\nforward-zone:\n name: "."\n forward-addr: 127.0.0.1@5300\n`;

const LOCAL = `
  local-zone: "office.example.com." static
  local-data: "nas.office.example.com. 60 IN A 10.0.0.5"
  local-data: "office.example.com. MX 10 nas.office.example.com"
  local-data: 'office.example.com. TXT "two words # and more"'
  local-zone: "open.office.example.com" transparent
  local-data: "pc.open.office.example.com A 10.0.0.6"
  local-zone: "apps.example.com" redirect
  local-data: "apps.example.com A 10.0.0.7"
  local-zone: "real.apps.example.com" always_transparent
  local-data: "printer.example.com A 10.0.0.8"  local-data: "Printer.example.com AAAA fd00::8"
  local-data: "_ldap._tcp.example.com SRV 0 1 389 printer.example.com"
  local-data-ptr: "10.0.0.8 printer.example.com"
  local-zone: "typed.example.com" typetransparent
  local-data: "typed.example.com AAAA fd00::9"
  local-zone: "ads.example.com" always_nxdomain
  local-zone: "more.ads.example.com" always_nxdomain
  local-zone: "empty.example.com" static
  local-zone: "mixed.example.com" always_nxdomain
  local-zone: "fine.mixed.example.com" transparent
  local-zone: "null.example.com" always_null
  local-zone: "closed.example.com" refuse
  local-data: "door.closed.example.com A 10.0.0.10"
  local-zone: "20.10.in-addr.arpa." transparent`;

describe.skipIf(lacks("unbound"))("beside Unbound", () => {
  test("the same questions get the same answers", async () => {
    using outside = await answering("192.0.2.1");
    using corporate = await answering("192.0.2.2");
    using lab = await answering("192.0.2.3");
    const port = await freePort();
    const files = {
      "unbound.conf": `server:
  interface: 127.0.0.1@${port}  # a comment
  username: "" chroot: "" pidfile: "" use-syslog: no
  do-not-query-localhost: no
  module-config: "iterator"
  access-control: 127.0.0.8/29 refuse
  access-control: 127.0.0.9/32 allow
include: "conf.d/*.conf"
forward-zone:
  name: "."
  forward-addr: 127.0.0.1@${outside.port}
forward-zone: name: "corp.example.com" forward-addr: 127.0.0.1@${corporate.port}
forward-zone: name: "lan" forward-addr: 127.0.0.1@${corporate.port}
forward-zone: name: "ad.local" forward-addr: 127.0.0.1@${corporate.port}
forward-zone: name: "20.10.in-addr.arpa" forward-addr: 127.0.0.1@${corporate.port}
forward-zone: name: "lab.corp.example.com." forward-addr: 127.0.0.1@${lab.port} forward-tcp-upstream: yes`,
      "conf.d/local.conf": `server:${LOCAL}`,
    };
    const command = (folder) => ["unbound", "-d", "-c", folder.path("unbound.conf")];
    await using unbound = await startPeer(port, files, command);
    const result = await imported(files);
    expect(result.stderr).not.toContain("to do");
    await using ours = await serve(result);

    const outcome = async (serverPort, name, type, from = "127.0.0.1") => {
      const { rcode, data } = await ask(serverPort, name, type, { from });
      return { name, type, from, rcode, data };
    };
    const names =
      `www corp a.lab.corp office nas.office no.office x.open.office pc.open.office apps a.b.apps x.real.apps
      printer sub.printer _ldap._tcp typed ads x.more.ads empty x.empty x.mixed x.fine.mixed x.null closed door.closed`
        .split(/\s+/)
        .map((name) => `${name}.example.com`);
    names.push("pc.lan", "dc.ad.local", "8.0.0.10.in-addr.arpa", "9.0.0.10.in-addr.arpa", "1.0.20.10.in-addr.arpa");
    const questions = names.flatMap((name) => ["A", "AAAA", "MX", "TXT", "SRV", "PTR"].map((type) => [name, type]));
    // Unbound's always_null lets other types through.
    const compared = questions.filter(([name, type]) => !name.includes("null") || type.startsWith("A"));
    compared.push(...["127.0.0.7", "127.0.0.9", "127.0.0.10"].map((from) => ["www.example.com", "A", from]));
    const [theirs, mine] = [[], []];
    for (const question of compared) {
      theirs.push(await outcome(unbound.port, ...question));
      mine.push(await outcome(ours.port, ...question));
    }
    expect(mine).toEqual(theirs);
    expect(new Set(theirs.map(({ rcode }) => rcode))).toEqual(new Set(["NOERROR", "NXDOMAIN", "REFUSED"]));
  });
});

test("DoT upstreams, listeners and validation carry over, from a file saved on Windows", async () => {
  const text = `server:
  interface: 0.0.0.0
  interface: ::0
  interface: ::0@853
  tls-service-key: "/etc/unbound/key.pem"
  tls-service-pem: "/etc/unbound/cert.pem"
  access-control: fd00::/8 allow
  access-control: 0.0.0.0/0 refuse
  tls-cert-bundle: /etc/ssl/certs/ca-certificates.crt
  auto-trust-anchor-file: "/var/lib/unbound/root.key"
  domain-insecure: "corp."
  cache-min-ttl: 30
  cache-min-ttl:300
  use-caps-for-id: yes
  local-data: "example.com MX 10 mail.example.com"
include: /nowhere/*.conf
forward-zone:
  name: "."
  forward-tls-upstream: yes
  forward-first: yes
  forward-addr: 192.0.2.53@853#dns.example
  #forward-addr: 192.0.2.54@853#dns.example
  forward-addr: 2001:db8::53#dns.example`;
  const { config, stderr } = await imported({ "my.conf": `\ufeff${text.replaceAll("\n", "\r\n")}` });
  expect(config).toMatchObject({
    listen_addresses: ["[::0]:53"],
    allowed_clients: ["127.0.0.0/8", "::1", "fd00::/8"],
    local_dot: { listen_addresses: ["[::0]:853"] },
    dnssec: { validate: true, insecure: ["corp"] },
    cache_min_ttl: 300,
  });
  const routes = config.server_names.map((name) => JSON.stringify(parseStamp(config.static[name].stamp).route));
  expect(routes).toHaveLength(2);
  for (const [at, ip] of ["192.0.2.53", "2001:db8::53"].entries()) {
    for (const part of [ip, "853", "dns.example"]) expect(routes[at]).toContain(part);
  }
  for (const key of ["server.use-caps-for-id", "server.local-data", "include", "forward-zone[1].forward-first"]) {
    expect(stderr).toContain(`left out: ${key}: `);
  }
});

test("a block list of local zones becomes a list, not rules", async () => {
  const zones = Array.from(
    { length: 5000 },
    (_, n) => `local-zone: "n${n}.example" redirect local-data: "n${n}.example A 0.0.0.0"`,
  );
  const { config } = await imported({ "unbound.conf": forwarding(zones.join("\n")) });
  expect(config.lists["local-zones"].rules).toHaveLength(5000);
  expect(config.blocked_query_response).toBe("null");
  expect(config.rule).toBeUndefined();
});

test.each([
  ["server:\n  interface: 127.0.0.1\n", "resolves from the root"],
  [forwarding('local-zone: "a.example static'), "line 2: a quote is not closed"],
  [forwarding("include: unbound.conf"), "does it include itself?"],
  [forwarding("access-control: lan allow"), "server.access-control: expected a network"],
])("what cannot be imported says why: %#", async (text, cause) => {
  const { status, stdout, stderr } = await imported({ "unbound.conf": text });
  expect([status, stdout]).toEqual([1, ""]);
  expect(stderr).toContain(cause);
});
