import { expect, test } from "bun:test";
import { chmodSync, rmSync } from "node:fs";
import { testCertificates } from "../support/certificates.ts";
import { decode, query, sendTcp } from "../support/dns.ts";
import { sendDoh } from "../support/doh-client.ts";
import { sendDoq } from "../support/doq-client.ts";
import { BINARY, eventually, freePort, lacks, lacksNamespaces, run, scratchFolder } from "../support/harness.ts";
import { configFor, problemsIn, resolverWith } from "../support/resolver.ts";
import { SECRET, ZONE_FILES, zoneToml } from "../support/tsig.ts";

const waiting = (kind, port, stem = "site") => `[local_${kind}]
listen_addresses = ['127.0.0.1:${port}']
cert_file = '${stem}.crt'
cert_key_file = '${stem}.key'
wait_for_certificate = true
`;

test("listeners wait for their certificate alone, start with it, and keep it when it goes", async () => {
  const { ca, cert, key } = testCertificates();
  const ports = { dot: await freePort(), doh: await freePort(), doq: await freePort() };
  const toml = Object.entries(ports).map(([kind, port]) => waiting(kind, port));
  await using resolver = await resolverWith(undefined, `workers = 2\n${toml.join("")}`, { files: { "site.key": "" } });
  const message = query("example.com", "A", { id: 0 });
  const overTls = () => sendTcp(ports.dot, message, { ca, servername: "dns.test" });
  const expectServed = async () => {
    for (const reply of [await overTls(), await sendDoh(ports.doh, message), await sendDoq(ports.doq, message)])
      expect(decode(reply).rcode).toBe("NOERROR");
  };
  await resolver.logged(/local_doh: .*site.crt is missing or empty; this listener waits/);
  expect((await resolver.ask("example.com")).rcode).toBe("NOERROR");
  expect((await resolver.service.reload()).errors).toEqual([]);
  expect(await overTls().catch(() => undefined)).toBeUndefined();
  await expect(sendDoh(ports.doh, message, { tls: false, protocol: "http1.1" })).rejects.toThrow();

  resolver.folder.write("site.crt", cert);
  resolver.folder.write("site.key", "half written");
  await resolver.logged(/local_doq still waits/);
  resolver.folder.write("site.key", key);
  await resolver.logged(/local_doq has its certificate/);
  await expectServed();

  rmSync(resolver.folder.path("site.crt"));
  expect((await resolver.service.reload()).errors).toEqual([]);
  await resolver.logged(/site.crt is missing or empty; the old certificate/);
  await Promise.all(resolver.service.parts.pool.workers.map((worker) => worker.kill()));
  await eventually(() => expect(resolver.service.parts.pool.workers.every((worker) => worker.listening)).toBe(true));
  await expectServed();
});

test("a damaged certificate is still an error", async () => {
  expect(await problemsIn(waiting("dot", 5399), { "site.crt": "x", "site.key": "x" })).toContain("holds no PEM");
});

// Only the host's root has a second user to become.
const user = process.getuid() === 0 ? "nobody" : undefined;

test.skipIf(lacks("lego", "pebble", "openssl", "ip", "kdig", "setpriv") || lacksNamespaces())(
  `lego gets the first certificate through the resolver that waits for it, on low ports, as ${user ?? "itself"}`,
  async () => {
    const { ca, cert, key } = testCertificates();
    const pebble = { listenAddress: "127.0.0.1:14000", managementListenAddress: "127.0.0.1:15000" };
    const stem = "lego/certificates/a.dyn.test";
    const tables = waiting("dot", 853, stem) + waiting("doh", 443, stem) + waiting("doq", 853, stem);
    const toml = `${zoneToml(`workers = 2\nuser_name = '${user ?? ""}'`, "public = true")}\n${tables}`;
    using folder = scratchFolder({
      ...ZONE_FILES.files,
      "resolver.toml": configFor(53, toml, [{ url: "udp://127.0.0.1:9" }]),
      "pebble.json": JSON.stringify({ pebble: { ...pebble, certificate: "cert.pem", privateKey: "key.pem" } }),
      "ca.pem": ca,
      "cert.pem": cert,
      "key.pem": key,
    });
    chmodSync(folder.root, 0o777);
    const script = `set -e
      ip link set lo up
      ${BINARY} --config resolver.toml &
      resolver=$!
      PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 pebble -config pebble.json -dnsserver 127.0.0.1:53 >&2 &
      await() { for try in $(seq 200); do (: </dev/tcp/127.0.0.1/$1) 2>/dev/null && break; sleep 0.05; done; }
      await 53; await 14000
      export LEGO_CA_CERTIFICATES=ca.pem RFC2136_NAMESERVER=127.0.0.1:53
      export RFC2136_TSIG_KEY=acme RFC2136_TSIG_ALGORITHM=hmac-sha256. RFC2136_TSIG_SECRET=${SECRET}
      export RFC2136_SEQUENCE_INTERVAL=0 RFC2136_POLLING_INTERVAL=1
      ${user ? `setpriv --reuid ${user}` : ""} lego --server https://127.0.0.1:14000/dir --path lego --accept-tos \\
        --email admin@dyn.test --dns rfc2136 --dns.resolvers 127.0.0.1:53 --dns.disable-cp -d a.dyn.test run >&2
      printf 'GET /roots/0 HTTP/1.0\\r\\n\\r\\n' | openssl s_client -quiet -connect 127.0.0.1:15000 > root.pem || true
      await 443
      for way in tls https quic; do
        kdig @127.0.0.1 +tls-ca=root.pem +tls-hostname=a.dyn.test +$way +short www.dyn.test
      done
      grep -hE '^(Uid|CapPrm)' /proc/$resolver/task/*/status | sort -u`;
    const command = ["unshare", user ? "-npf" : "-rnpf", "--kill-child", "--mount-proc", "bash", "-c", script];
    const { stdout, stderr, status } = await run(command, { cwd: folder.root });
    expect(status, stderr).toBe(0);
    expect(stdout.match(/^192\.0\.2\.1$/gm), stdout + stderr).toHaveLength(3);
    expect(stderr).not.toContain("cannot listen");
    if (user === undefined) return;
    expect(stdout).not.toMatch(/Uid:.*\b0\b/);
    expect(stdout.match(/(?<=CapPrm:\s)\w+/g).map((set) => parseInt(set, 16))).toEqual([0, 1 << 10]);
  },
);
