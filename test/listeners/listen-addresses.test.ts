import { describe, expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import net from "node:net";
import { issueCertificate, testCertificates } from "../support/certificates.ts";
import { decode, query, sendTcp, times } from "../support/dns.ts";
import { sendDoh } from "../support/doh-client.ts";
import { BINARY, eventually, lacks, lacksNamespaces, run, scratchFolder } from "../support/harness.ts";
import { configFor, problemsIn, resolverWith } from "../support/resolver.ts";

const { ca, cert, key } = testCertificates();
const files = { "cert.pem": cert, "key.pem": key };
const listener = (table, address = "127.0.0.1:$PORT") =>
  `[${table}]\nlisten_addresses = ['${address}']\ncert_file = 'cert.pem'\ncert_key_file = 'key.pem'\n`;
const alone = (table) => `listen_addresses = []\n${listener(table)}`;

test.each([
  ["does not match", alone("local_dot"), { "key.pem": issueCertificate("Other").key }],
  ["holds no PEM certificate", alone("local_doq"), { "cert.pem": key }],
  ["holds no PEM private key", alone("local_doh"), { "key.pem": cert }],
  ["needs cert_file", "[local_dot]\nlisten_addresses = ['127.0.0.1:5853']", {}],
  ["is listed twice", listener("local_dot"), {}],
  ["CAP_NET_BIND_SERVICE", `user_name = 'nobody'\n${listener("local_doh", "127.0.0.1:443")}`, {}],
  ["needs ids", "[clients.a]\nmatch = ['::1']\nroaming = true", {}],
  ["'x' is in [clients.a] too", "[clients.a]\nids = ['x']\n[clients.b]\nids = ['X']", {}],
])("loading says: %s", async (cause, toml, changed) => {
  expect(await problemsIn(toml, { ...files, ...changed })).toContain(cause);
});

test("a certificate and key in one file, with a byte order mark and CRLF, load", async () => {
  const both = `\ufeff${key}\n${cert}`.replaceAll("\n", "\r\n");
  expect(await problemsIn(alone("local_dot").replace(/cert_key_file.*/, ""), { "cert.pem": both })).toBe("");
});

test("an expired certificate fails --check-config, but does not stop a start", async () => {
  using folder = scratchFolder({
    ...files,
    "resolver.toml": configFor(5853, `offline_mode = true\n${alone("local_dot")}`),
  });
  await run(["openssl", "x509", "-in", "cert.pem", "-key", "key.pem", "-days", "-1", "-out", "old.pem"], {
    cwd: folder.root,
  });
  const expired = await Bun.file(folder.path("old.pem")).text();
  folder.write("cert.pem", expired);
  const checked = await run([BINARY, "--check-config"], { cwd: folder.root });
  expect(checked).toMatchObject({ status: 1, stderr: expect.stringContaining("expired on") });
  await using resolver = await resolverWith(undefined, alone("local_dot"), {
    files: { ...files, "cert.pem": expired },
  });
  await resolver.logged(/expired on/);
});

test("half a renewal is refused, and the whole of it is taken without a signal", async () => {
  await using resolver = await resolverWith(undefined, alone("local_dot"), { files });
  const issuer = issueCertificate("Next CA");
  const next = issueCertificate("Next", { issuer, names: "IP:127.0.0.1" });
  const rcodeTrusting = async (root) => decode(await sendTcp(resolver.port, query("example.com"), { ca: root })).rcode;
  resolver.folder.write("cert.pem", next.cert);
  await resolver.logged(/does not match[^]*old certificates are still in use/);
  expect(await rcodeTrusting(ca)).toBe("NOERROR");
  resolver.folder.write("key.pem", next.key);
  await eventually(async () => expect(await rcodeTrusting(issuer.cert)).toBe("NOERROR"));
});

describe.each([
  ["local_dot", (port, message, id) => sendTcp(port, message, { ca, servername: `${id}.test` }), "DNS"],
  [
    "local_doh",
    (port, message, id) => sendDoh(port, message, { ca, protocol: "http2", path: `/dns-query/${id}` }),
    "Tablet",
  ],
])("a client ID over %s", (table, send, id) => {
  test.each([
    ["selects its group", "", false, "NXDOMAIN"],
    ["is not admitted from outside", "allowed_clients = ['::1']", false, "REFUSED"],
    ["is admitted from outside if the group roams", "allowed_clients = ['::1']", true, "NXDOMAIN"],
  ])("%s", async (_, access, roaming, rcode) => {
    const groups = `[lists.ads]\nrules = ['ads.test']\n[clients.default]\nlists = []\n[clients.kids]\nids = ['${id}']\nroaming = ${roaming}`;
    await using resolver = await resolverWith(
      undefined,
      `${access}\nblocked_query_response = 'nxdomain'\n${alone(table)}${groups}`,
      { files },
    );
    expect(decode(await send(resolver.port, query("ads.test"), id)).rcode).toBe(rcode);
  });
});

test.skipIf(lacks("kdig", "ip") || lacksNamespaces() || process.getuid() !== 0)(
  "the binary alone serves ports 53, 443 and 853, as another user",
  async () => {
    const listeners =
      listener("local_dot", "[::]:853") + listener("local_doq", "[::]:853") + listener("local_doh", "[::]:443");
    const zone = "[[zone]]\norigin = 'home.test'\nrecords = '@ A 192.0.2.1'";
    const toml = `listen_addresses = ['[::]:53']\nuser_name = 'nobody'\noffline_mode = true\n${listeners}${zone}`;
    using folder = scratchFolder({ ...files, "ca.pem": ca, "resolver.toml": toml });
    chmodSync(folder.root, 0o755);
    const script = `ip link set lo up; ${BINARY} 2>log &
      for try in $(seq 200); do grep -q 'listening on' log && break; sleep 0.05; done
      grep Uid /proc/$!/status
      for at in 127.0.0.1 ::1; do
        kdig +short @$at home.test
        for way in +tls +https +https-get +quic; do kdig +short +tls-ca=ca.pem +tls-hostname=dns.test $way @$at home.test; done
      done`;
    const { stdout } = await run(["unshare", "-npf", "--kill-child", "--mount-proc", "bash", "-c", script], {
      cwd: folder.root,
    });
    expect(stdout).toMatch(/^Uid:\s+[1-9].*\n(192\.0\.2\.1\n){10}$/);
  },
);

test("past max_clients, the client with the most DoH connections loses some, and others keep theirs", async () => {
  const toml =
    "max_clients = 10\nlisten_addresses = []\n[local_doh]\nlisten_addresses = ['127.0.0.1:$PORT']\ntls = false";
  await using resolver = await resolverWith(undefined, toml);
  const connect = (localAddress) =>
    net
      .connect({ port: resolver.port, host: "127.0.0.1", localAddress })
      .on("error", () => {})
      .resume();
  const [greedy, modest] = [times(40, () => connect("127.0.0.2")), times(2, () => connect("127.0.0.3"))];
  const open = (sockets) => sockets.filter((socket) => !socket.closed).length;
  await eventually(() => expect([open(greedy), open(modest)]).toEqual([8, 2]));
  for (const socket of [...greedy, ...modest]) socket.destroy();
});

test("a file that user_name could not read again is named", async () => {
  using folder = scratchFolder(files);
  chmodSync(folder.path("key.pem"), 0o600);
  const toml = `user_name = 'nobody'\n${alone("local_dot").replace("key.pem", folder.path("key.pem"))}`;
  expect(await problemsIn(toml, files)).toMatch(/may not read .*key.pem/);
});
