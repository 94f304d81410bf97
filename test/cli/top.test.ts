import { expect, test } from "bun:test";
import { BINARY, eventually, freePort, run } from "../support/harness.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { startBinary } from "../support/resolver.ts";

const adminOn = (port) => `[admin]\nlisten_address = '127.0.0.1:${port}'\ntop = true`;

test("off a terminal, top prints one plain frame", async () => {
  using upstream = await mockUpstream();
  await using resolver = await startBinary(adminOn(await freePort()), [upstream]);
  for (const name of ["a.example.com", "a.example.com", "\x1b[2J.example.com", "\x1b[2J.example.com"])
    await resolver.ask(name);
  const { stdout } = await run([BINARY, "top"], { cwd: resolver.folder.root });
  expect(stdout).toMatch(/4 queries[^]*cache hits +50.0%[^]*u1 +up[^]*2 a.example.com/);
  expect(stdout).not.toContain("\x1b");
  const json = await run([BINARY, "top", "--json"], { cwd: resolver.folder.root });
  expect(JSON.parse(json.stdout).queries).toBe(4);
});

test("on a terminal, top resizes, outlives the resolver, and gives the screen back", async () => {
  using upstream = await mockUpstream();
  const toml = adminOn(await freePort());
  await using resolver = await startBinary(toml, [upstream]);
  let output = "";
  const data = (_, bytes) => void (output += Buffer.from(bytes).toString());
  await using top = Bun.spawn([BINARY, "top"], { cwd: resolver.folder.root, terminal: { cols: 100, rows: 30, data } });
  const shows = (pattern) => eventually(() => expect(output.split("\x1b[H").at(-1)).toMatch(pattern));

  await shows(/0 queries[^]*UPSTREAM/);
  await resolver.stop();
  await shows(/cannot reach the resolver/);
  await using successor = await startBinary(toml, [upstream]);
  await successor.ask("back.example.com");
  await shows(/back.example.com/);
  top.terminal.resize(20, 5);
  top.kill("SIGWINCH");
  await shows(/^(.\[2K.{0,20}[\r\n]*){5}$/);
  top.terminal.write("q");
  expect(await top.exited).toBe(0);
  await eventually(() => expect(output).toEndWith("\x1b[?25h\x1b[?1049l"));
  top.terminal.close();
});
