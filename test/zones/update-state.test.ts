import { Database } from "bun:sqlite";
import { describe, expect, spyOn, test } from "bun:test";
import { existsSync } from "node:fs";
import { testCertificates } from "../support/certificates.ts";
import { times } from "../support/dns.ts";
import { BINARY, eventually, lacks, lacksNamespaces, run, scratchFolder } from "../support/harness.ts";
import { configFor, resolverWith, startBinary } from "../support/resolver.ts";
import { nsupdate, RECORDS, SECRET, txt, update, ZONE_FILES, zoneToml } from "../support/tsig.ts";
import { X509Certificate } from "node:crypto";

const NO_UPSTREAM = [{ url: "udp://127.0.0.1:9" }];
const DATABASE = "dynamic-records.sqlite";
const start = (top) => resolverWith(undefined, zoneToml(top), ZONE_FILES);
const values = async (resolver, name, type) => (await resolver.ask(name, type)).data.map(String).toSorted();
const serial = async (resolver) => (await resolver.ask("dyn.test", "SOA")).data[0].serial;

test("every worker serves an update once it is acknowledged, and none at once is lost", async () => {
  await using resolver = await start("workers = 3");
  await resolver.logged(/updates live in memory/);
  const addAndAsk = async (n) => {
    expect(await update(resolver.port, [txt(`${n}.dyn.test`, "x")])).toBe("NOERROR");
    expect(await Promise.all(times(12, () => values(resolver, `${n}.dyn.test`, "TXT")))).toEqual(
      times(12, () => ["x"]),
    );
  };
  await Promise.all(times(10, addAndAsk));
  expect(await serial(resolver)).toBe(20);
});

describe.skipIf(lacks("nsupdate")).each(["", "state_dir = 'state'"])("reloading with %p", (top) => {
  const edit = async (resolver, records) => {
    resolver.folder.write("dyn.zone", records);
    await resolver.service.reload();
  };

  test("keeps additions and deletions, and the serial moves only forward", async () => {
    await using resolver = await start(top);
    await nsupdate(resolver.port, ["add new.dyn.test 60 TXT x", "del www.dyn.test A"]);
    await resolver.service.reload();
    expect(await serial(resolver)).toBe(11);
    await edit(resolver, `${RECORDS}www A 192.0.2.2\n`);
    expect(await values(resolver, "new.dyn.test", "TXT")).toEqual(["x"]);
    expect(await values(resolver, "www.dyn.test")).toEqual(["192.0.2.2"]);
    expect(await serial(resolver)).toBe(12);
    await edit(resolver, RECORDS.replace(" 10 ", " 100 "));
    expect(await serial(resolver)).toBe(100);
    await edit(resolver, RECORDS);
    expect(await serial(resolver)).toBe(100);
  });

  test("lets the configured zone win a conflict", async () => {
    await using resolver = await start(top);
    await edit(resolver, `${RECORDS}@ NS www\n`);
    await nsupdate(resolver.port, [
      "add new.dyn.test 60 TXT x",
      "del dyn.test NS ns.dyn.test",
      "add www.dyn.test 5 A 192.0.2.1",
    ]);
    await edit(resolver, RECORDS.replace("www A 192.0.2.1", "new CNAME ns"));
    await resolver.logged(/dropped the dynamic record new\.dyn\.test TXT/);
    expect(await values(resolver, "new.dyn.test", "TXT")).toEqual(["ns.dyn.test"]);
    expect(await values(resolver, "dyn.test", "NS")).toEqual(["ns.dyn.test"]);
    expect((await resolver.ask("www.dyn.test")).rcode).toBe("NXDOMAIN");
  });
});

describe("the database", () => {
  test("is made only for a zone with update keys", async () => {
    const toml = zoneToml("state_dir = 'state'").replace(/update_keys.*/, "");
    await using resolver = await resolverWith(undefined, toml, ZONE_FILES);
    expect(await update(resolver.port, [txt("new.dyn.test", "x")])).toBe("REFUSED");
    expect(existsSync(resolver.folder.path(`state/${DATABASE}`))).toBe(false);
  });

  test("stops the start if it is damaged or of another format", async () => {
    using damaged = scratchFolder({ [DATABASE]: "not a database".repeat(50) });
    await expect(start(`state_dir = '${damaged.root}'`)).rejects.toThrow(
      `cannot keep dynamic records in ${damaged.root}`,
    );
    using newer = scratchFolder();
    using database = new Database(newer.path(DATABASE));
    database.run("PRAGMA user_version = 2");
    await expect(start(`state_dir = '${newer.root}'`)).rejects.toThrow("it has format 2");
  });

  test("waits for a reader, and answers queries and reloads meanwhile", async () => {
    await using resolver = await start("state_dir = 'state'");
    using reader = new Database(resolver.folder.path(`state/${DATABASE}`));
    reader.run("BEGIN; SELECT * FROM zones");
    expect((await resolver.service.reload()).errors).toEqual([]);
    using tries = spyOn(Database.prototype, "transaction");
    const outcome = update(resolver.port, [txt("new.dyn.test", "x")]);
    await eventually(() => expect(tries.mock.calls.length).toBeGreaterThan(3));
    expect(Bun.peek.status(outcome)).toBe("pending");
    expect(await values(resolver, "new.dyn.test", "TXT")).toEqual([]);
    reader.run("COMMIT");
    expect(await outcome).toBe("NOERROR");
  });

  test.skipIf(lacks("sqlite3"))("can be backed up under updates as the docs say, and restored", async () => {
    await using resolver = await start("state_dir = 'state'");
    using backup = scratchFolder();
    expect(await update(resolver.port, [txt("new.dyn.test", "x")])).toBe("NOERROR");
    const updates = Promise.all(times(30, (n) => update(resolver.port, [txt(`${n}.dyn.test`, "x")])));
    const file = resolver.folder.path(`state/${DATABASE}`);
    const copy = await run(["sqlite3", "-readonly", file, ".timeout 10000", `VACUUM INTO '${backup.path(DATABASE)}'`]);
    expect(copy).toMatchObject({ status: 0, stderr: "" });
    expect(await updates).toEqual(times(30, () => "NOERROR"));
    await using restored = await start(`state_dir = '${backup.root}'`);
    expect(await values(restored, "new.dyn.test", "TXT")).toEqual(["x"]);
  });

  test("fails an update that it cannot store, which is then not served", async () => {
    await using resolver = await start("state_dir = 'state'");
    using other = new Database(resolver.folder.path(`state/${DATABASE}`));
    other.run("BEGIN EXCLUSIVE");
    expect(await update(resolver.port, [txt("new.dyn.test", "lost")])).toBe("SERVFAIL");
    other.run("ROLLBACK");
    expect(await update(resolver.port, [txt("new.dyn.test", "kept")])).toBe("NOERROR");
    expect(await values(resolver, "new.dyn.test", "TXT")).toEqual(["kept"]);
  });
});

describe("the binary", () => {
  test("keeps an acknowledged update through kill -9", async () => {
    using state = scratchFolder();
    const toml = zoneToml(`state_dir = '${state.root}'`);
    await using killed = await startBinary(toml, NO_UPSTREAM, ZONE_FILES);
    expect(await update(killed.port, [txt("new.dyn.test", "x")])).toBe("NOERROR");
    killed.child.kill("SIGKILL");
    await killed.child.exited;
    await using restarted = await startBinary(toml, NO_UPSTREAM, ZONE_FILES);
    expect(await values(restarted, "new.dyn.test", "TXT")).toEqual(["x"]);
    expect(await serial(restarted)).toBe(11);
  });

  test.skipIf(lacks("lego", "pebble", "openssl", "ip") || lacksNamespaces())(
    "gets lego a certificate from pebble",
    async () => {
      const { ca, cert, key } = testCertificates();
      const pebble = { listenAddress: "127.0.0.1:14000", certificate: "cert.pem", privateKey: "key.pem" };
      using folder = scratchFolder({
        ...ZONE_FILES.files,
        "resolver.toml": configFor(5300, zoneToml("workers = 2", "public = true"), NO_UPSTREAM),
        "pebble.json": JSON.stringify({ pebble }),
        "ca.pem": ca,
        "cert.pem": cert,
        "key.pem": key,
      });
      const script = `
      ip link set lo up
      ${BINARY} --config resolver.toml &
      PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 pebble -config pebble.json -dnsserver 127.0.0.1:5300 &
      for port in 5300 14000; do
        for try in $(seq 200); do (: </dev/tcp/127.0.0.1/$port) 2>/dev/null && break; sleep 0.05; done
      done
      export LEGO_CA_CERTIFICATES=ca.pem RFC2136_NAMESERVER=127.0.0.1:5300
      export RFC2136_TSIG_KEY=acme RFC2136_TSIG_ALGORITHM=hmac-sha256. RFC2136_TSIG_SECRET=${SECRET}
      export RFC2136_SEQUENCE_INTERVAL=0 RFC2136_POLLING_INTERVAL=1
      lego --server https://127.0.0.1:14000/dir --path lego --accept-tos --email admin@dyn.test \\
        --dns rfc2136 --dns.resolvers 127.0.0.1:5300 --dns.disable-cp -d a.dyn.test -d '*.a.dyn.test' run`;
      const command = ["unshare", "-rnpf", "--kill-child", "--mount-proc", "bash", "-c", script];
      const { stderr, status } = await run(command, { cwd: folder.root });
      expect(status, stderr).toBe(0);
      expect(stderr.match(/with key acme: applied/g)).toHaveLength(4);
      const issued = new X509Certificate(await Bun.file(folder.path("lego/certificates/a.dyn.test.crt")).text());
      expect(issued.subjectAltName.split(", ").toSorted()).toEqual(["DNS:*.a.dyn.test", "DNS:a.dyn.test"]);
    },
  );
});
