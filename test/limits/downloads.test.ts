/** The limits on `lists update`, at their edge and just past it. docs/reference/limits.md lists them. */
import { afterEach, expect, jest, test } from "bun:test";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { download } from "../../src/cli/update/download.ts";
import { dialTcp } from "../../src/upstreams/net/dial.ts";
import { signer } from "../catalog/signing.ts";
import { BINARY, run, scratchFolder } from "../support/harness.ts";
import { configFor } from "../support/resolver.ts";
import { plainStamp } from "../support/stamps.ts";

const MIB = 1 << 20;
const OLD = "old.example\n";
const NEW = "new.example\n";

afterEach(() => void jest.useRealTimers());

async function web(respond = undefined) {
  const server = createServer(respond);
  await new Promise((done) => server.listen(0, "127.0.0.1", done));
  const { port } = server.address();
  const close = () => server.close().closeAllConnections();
  return { server, port, url: `http://127.0.0.1:${port}`, [Symbol.dispose]: close };
}

/** Runs the command on a folder in which `file` is old, and tells what is in it afterwards. */
async function update(toml) {
  using folder = scratchFolder({ file: OLD, "resolver.toml": configFor(5398, toml) });
  const { stderr } = await run([BINARY, "lists", "update", "--config", folder.path("resolver.toml")], { env: {} });
  return { stderr, file: readFileSync(folder.path("file"), "utf8") };
}

const updateList = (url) => update(`[lists.ads]\nfiles = ['file']\nurl = '${url}'`);
const refused = (cause) => ({ stderr: expect.stringContaining(cause), file: OLD });

test("a download follows 5 redirects, and no more", async () => {
  using site = await web(({ url }, response) =>
    url === "/0" ? response.end(NEW) : response.writeHead(302, { location: `/${url.slice(1) - 1}` }).end(),
  );
  expect(await updateList(`${site.url}/5`)).toEqual({ stderr: "", file: NEW });
  expect(await updateList(`${site.url}/6`)).toEqual(refused("more than 5 redirects"));
});

test("a list is refused for its announced size only past 512 MiB", async () => {
  using site = await web(({ url, socket }) =>
    socket.end(`HTTP/1.1 200 OK\r\nContent-Length: ${url.slice(1)}\r\n\r\n${NEW}`),
  );
  expect(await updateList(`${site.url}/${512 * MIB}`)).toEqual(refused("cut short"));
  expect(await updateList(`${site.url}/${512 * MIB + 1}`)).toEqual(refused("over the limit of 512 MiB"));
});

test.each([
  [8 * MIB, 16_384, undefined],
  [8 * MIB + 1, 16_384, "it is over the limit of 8 MiB"],
  [100, 16_385, "its signature: it is over the limit of 16 KiB"],
])(
  "a source that unpacks to %d bytes, and its signature to %d, fails with %p",
  async (bytes, signatureBytes, cause) => {
    const { key, sign } = signer();
    const list = `## s\n${plainStamp({ port: 9 })}\n`.padEnd(bytes, "x");
    const short = sign(list);
    const signature = short.replace("\n", `${"x".repeat(signatureBytes - short.length)}\n`);
    using site = await web(({ url }, response) =>
      response.writeHead(200, { "content-encoding": "gzip" }).end(Bun.gzipSync(url === "/s" ? list : signature)),
    );
    const { stderr, file } = await update(
      `[sources.s]\ncache_file = 'file'\nminisign_key = '${key}'\nurls = ['${site.url}/s']`,
    );
    expect([stderr, file.length]).toEqual(cause ? [expect.stringContaining(cause), OLD.length] : ["", bytes]);
  },
);

/** A download on fake timers, from a server that does nothing by itself. Each step gives way to a failure. */
async function slowDownload() {
  const site = await web();
  jest.useFakeTimers();
  const written = new EventEmitter();
  const client = {
    dial: (_, signal) => dialTcp({ host: "127.0.0.1", port: site.port })(signal),
    idleTimeoutSeconds: 30,
  };
  const wanted = { url: new URL(site.url), label: "test", maxBytes: MIB, write: () => written.emit("chunk") };
  const outcome = download(client, wanted).then(
    () => "done",
    ({ message }) => message,
  );
  const nextResponse = async () => (await Promise.race([once(site.server, "request"), outcome]))[1];
  const deliver = (response) => (response.write(NEW), Promise.race([once(written, "chunk"), outcome]));
  return { outcome, nextResponse, deliver, [Symbol.dispose]: site[Symbol.dispose] };
}

test.each([
  [29_999, "done"],
  [30_000, "nothing arrived for 30 s"],
])("after %d ms of silence in a body: %s", async (ms, outcome) => {
  using slow = await slowDownload();
  const response = await slow.nextResponse();
  await slow.deliver(response);
  jest.advanceTimersByTime(ms);
  response.end();
  expect(await slow.outcome).toBe(outcome);
});

test("a redirect ends a silence", async () => {
  using slow = await slowDownload();
  const first = await slow.nextResponse();
  jest.advanceTimersByTime(29_999);
  first.writeHead(302, { location: "/moved" }).end();
  const second = await slow.nextResponse();
  jest.advanceTimersByTime(29_999);
  second.end(NEW);
  expect(await slow.outcome).toBe("done");
});

test.each([
  [1_799_999, "done"],
  [1_800_000, "it took over 30 minutes"],
])("after %d ms of a body that trickles: %s", async (ms, outcome) => {
  using slow = await slowDownload();
  const response = await slow.nextResponse();
  for (let left = ms; left > 0; left -= 20_000) {
    await slow.deliver(response);
    jest.advanceTimersByTime(Math.min(left, 20_000));
  }
  response.end();
  expect(await slow.outcome).toBe(outcome);
});
