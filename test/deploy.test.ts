/** The container image's root file system, and the systemd units. */
import { describe, expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { BINARY, lacks, lacksNamespaces, ROOT, run, scratchFolder } from "./support/harness.ts";
import { mockUpstream } from "./support/mock-upstream.ts";
import { startBinary } from "./support/resolver.ts";

const DEPLOY = join(ROOT, "scripts/deploy");
const read = (name) => readFileSync(join(DEPLOY, name), "utf8");

describe.skipIf(lacks("bwrap") || lacksNamespaces())("the image", () => {
  const stage = read("Containerfile").split("FROM scratch")[1];
  const instruction = (pattern) => new RegExp(`^${pattern} (.*)`, "m").exec(stage)[1];
  const entrypoint = JSON.parse(instruction("ENTRYPOINT"));
  const healthcheck = JSON.parse(instruction("HEALTHCHECK .* CMD"));
  const [uid, gid] = instruction("USER").split(":");

  test("it serves read-only and unprivileged, and its health check tells whether it does", async () => {
    using image = scratchFolder();
    expect(await run([join(DEPLOY, "rootfs"), image.path("root")])).toMatchObject({ status: 0 });
    const sandbox = (options, command) => [
      ...`bwrap --unshare-user --uid ${uid} --gid ${gid} --cap-drop ALL --die-with-parent --clearenv`.split(" "),
      ...["--setenv"].concat(instruction("ENV").split("="), "--ro-bind", image.path("root"), "/"),
      ..."--proc /proc --dev /dev --chdir /".split(" "),
      ...options,
      ...command,
    ];
    expect(Number(uid)).toBeGreaterThan(0);
    expect(await run(sandbox(["--unshare-net"], [...entrypoint, "--check-config"]))).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("0.0.0.0:5053"),
    });

    using upstream = await mockUpstream();
    const mounting = (folder) => ["--ro-bind", folder.root, "/etc/resolver"];
    const wrap = (_, folder) => sandbox(mounting(folder), entrypoint);
    await using resolver = await startBinary("workers = 2", [upstream], { wrap });
    expect((await resolver.ask("example.com")).answers).toMatchObject([{ data: "192.0.2.1" }]);
    const check = () => run(sandbox(mounting(resolver.folder), healthcheck));
    expect(await check()).toMatchObject({ status: 0 });
    await resolver.stop();
    expect(await check()).toMatchObject({ status: 1 });
  });
});

describe.skipIf(lacks("systemd-analyze"))("the units", () => {
  const names = readdirSync(DEPLOY).filter((name) => /\.(service|socket|timer)$/.test(name));
  const installed = () =>
    scratchFolder(
      Object.fromEntries(names.map((name) => [name, read(name).replaceAll("/usr/local/bin/resolver", BINARY)])),
    );

  test("systemd finds no fault in them", async () => {
    using units = installed();
    expect(names).toHaveLength(6);
    expect(await run(["systemd-analyze", "verify", ...names.map(units.path)])).toEqual({
      status: 0,
      stdout: "",
      stderr: "",
    });
  });

  test.each(["resolver.service", "resolver-lists.service"])("%s is exposed by at most 2.5 of 10", async (name) => {
    const command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", join(DEPLOY, name)];
    expect(await run(command)).toMatchObject({ status: 0 });
  });

  test.skipIf(lacks("strace"))("the filter allows the system calls that serving and downloading need", async () => {
    const expand = async (name) => {
      if (!name.startsWith("@")) return [name];
      const members = (await run(["systemd-analyze", "syscall-filter", name])).stdout.match(/(?<=^ +)[@\w-]+$/gm);
      return (await Promise.all(members.map(expand))).flat();
    };
    const filter = /^SystemCallFilter=(.*)/m.exec(read("resolver.service"))[1].split(" ");
    const allowed = new Set((await Promise.all(filter.map(expand))).flat());
    using upstream = await mockUpstream();
    const wrap = (command) => ["strace", "-D", "-f", "-o", "trace", ...command];
    using web = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("ads.example\n") });
    const toml = `workers = 2\nstate_dir = 'state'\n[devices]\n[lists.ads]\nurl = '${web.url}'\nrefresh = '1h'`;
    await using resolver = await startBinary(toml, [upstream], { wrap });
    await resolver.logged(/lists reloaded/);
    await resolver.ask("example.com");
    await resolver.stop();
    const used = new Set(readFileSync(resolver.folder.path("trace"), "utf8").match(/(?<=^\d+ +)\w+(?=\()/gm));
    const families = readFileSync(resolver.folder.path("trace"), "utf8").match(/(?<= socket\()\w+/g);
    expect(/^RestrictAddressFamilies=(.*)/m.exec(read("resolver.service"))[1].split(" ")).toEqual(
      expect.arrayContaining(families),
    );
    expect(used).toContain("bind");
    expect([...used.difference(allowed)]).toEqual([]);
  });
});
