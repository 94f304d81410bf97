/** cache_rotate, denied_clients and instance_name. */
import { describe, expect, test } from "bun:test";
import { testCertificates } from "./support/certificates.ts";
import { decode, query, sendTcp, sendUdp, times } from "./support/dns.ts";
import { sendDoh } from "./support/doh-client.ts";
import { sendDoq } from "./support/doq-client.ts";
import { freePort, lacks, run } from "./support/harness.ts";
import { a } from "./support/mock-upstream.ts";
import { resolverWith } from "./support/resolver.ts";
import { txt, update, ZONE_FILES, zoneToml } from "./support/tsig.ts";

describe.each([
  ["A", (n) => `192.0.2.${n + 1}`],
  ["AAAA", (n) => `2001:db8:${n + 1}::${n + 1}`],
])("cache_rotate, for %s", (type, address) => {
  const script = ({ name }) => ({
    answers: [
      { name, type: "CNAME", ttl: 300, data: "b.example.com" },
      { name: "b.example.com", type: "CNAME", ttl: 300, data: "c.example.com" },
      ...times(3, (n) => ({ ...a(n === 1 ? "C.example.com" : "c.example.com", address(n)), type })),
      { ...a("d.example.com", address(3)), type },
    ],
  });

  test.each([
    [true, 3],
    [false, 1],
  ])("%p puts %d addresses first, and moves nothing else", async (rotates, firsts) => {
    await using resolver = await resolverWith(script, `cache_rotate = ${rotates}`);
    const seen = new Set();
    for (let asked = 0; asked < 60; asked++) {
      const { data } = await resolver.ask("a.example.com", type, { tcp: asked % 2 === 0 });
      expect([...data.slice(0, 2), ...data.slice(2, 5).toSorted(), data[5]]).toEqual([
        "b.example.com",
        "c.example.com",
        ...times(4, address),
      ]);
      seen.add(data[2]);
    }
    expect(seen.size).toBe(firsts);
  });
});

describe("denied_clients", () => {
  test("refuses on every listener, despite a roaming ID, a public zone or a key, until a reload lifts it", async () => {
    const { ca, cert, key } = testCertificates();
    const ports = { dot: await freePort(), doh: await freePort(), doq: await freePort() };
    const tables = Object.entries(ports).map(
      ([kind, port]) => `[local_${kind}]\nlisten_addresses = ['127.0.0.1:${port}']\ncert_file = 'pair.pem'`,
    );
    const roaming = "[clients.away]\nids = ['k3j4h5g6']\nroaming = true";
    const toml = [zoneToml("denied_clients = ['127.0.0.0/31']", "public = true"), roaming, ...tables].join("\n");
    const files = { ...ZONE_FILES.files, "pair.pem": cert + key };
    await using resolver = await resolverWith(undefined, toml, { files });
    const ways = [
      (message) => sendUdp(resolver.port, message),
      (message) => sendTcp(resolver.port, message),
      (message) => sendTcp(ports.dot, message, { ca, servername: "dns.test" }),
      (message) => sendDoh(ports.doh, message),
      (message) => sendDoh(ports.doh, message, { path: "/dns-query/k3j4h5g6" }),
      (message) => sendDoq(ports.doq, message),
    ];
    const outcomes = async () => {
      const rcodes = [await update(resolver.port, [txt("new.dyn.test", "x")])];
      for (const name of ["example.com", "www.dyn.test"])
        for (const send of ways) rcodes.push(decode(await send(query(name, "A", { id: 0 }))).rcode);
      return [...new Set(rcodes)];
    };
    expect((await resolver.ask("example.com", "A", { from: "127.0.0.2" })).rcode).toBe("NOERROR");
    expect(await outcomes()).toEqual(["REFUSED"]);
    const file = Bun.file(resolver.folder.path("resolver.toml"));
    await file.write((await file.text()).replace("127.0.0.0/31", "127.0.0.2"));
    await resolver.service.reload();
    expect(await outcomes()).toEqual(["NOERROR"]);
  });
});

describe.skipIf(lacks("kdig"))("instance_name", () => {
  const kdig = async ({ port }, ...words) => (await run(["kdig", "@127.0.0.1", "-p", `${port}`, ...words])).stdout;

  test("is given in NSID and in class CHAOS to those who ask", async () => {
    const toml = "instance_name_file = 'name'\nallowed_clients = ['127.0.0.1']";
    await using resolver = await resolverWith(undefined, toml, { files: { name: "edge-1\n" } });
    for (const name of ["example.com", "example.com", "localhost"])
      expect(await kdig(resolver, "+nsid", name)).toMatch(/NSID: .*"edge-1"/);
    expect(await kdig(resolver, "+edns", "example.com")).not.toContain("NSID");
    for (const name of ["ID.server", "hostname.bind"])
      expect(await kdig(resolver, "CH", "TXT", name)).toMatch(/0\s+CH\s+TXT\s+"edge-1"/);
    expect(await kdig(resolver, "CH", "TXT", "version.bind")).toContain("REFUSED");
    const outside = await kdig(resolver, "-b", "127.0.0.2", "+nsid", "+padding=200", "CH", "TXT", "id.server");
    expect(outside).toContain("REFUSED");
    expect(outside).not.toContain("edge-1");
  });

  test("is not told unless it is set", async () => {
    await using resolver = await resolverWith();
    expect(await kdig(resolver, "+nsid", "example.com")).not.toContain("NSID");
    expect(await kdig(resolver, "CH", "TXT", "id.server")).toContain("REFUSED");
  });

  test("never displaces a record", async () => {
    const script = ({ name }) => ({ answers: times(20, (n) => a(name, `192.0.2.${n}`)) });
    await using resolver = await resolverWith(script, `instance_name = '${"n".repeat(255)}'`);
    const shown = await kdig(resolver, "+nsid", "+bufsize=512", "+ignore", "example.com");
    expect(shown).toContain("ANSWER: 20");
    expect(shown).not.toContain("NSID");
    expect(await kdig(resolver, "+nsid", "+tcp", "example.com")).toContain("NSID");
  });
});
