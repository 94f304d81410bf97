/** The resolver under test: in this process, where its clock can be moved, or as the compiled binary. */
import { Log } from "../../src/observe/log.ts";
import { loadPlan } from "../../src/runtime/main/plan/plan.ts";
import { Service } from "../../src/runtime/main/service.ts";
import { Clock } from "../../src/system/clock.ts";
import { ask } from "./dns.ts";
import { BINARY, eventually, freePort, scratchFolder } from "./harness.ts";
import { mockUpstream } from "./mock-upstream.ts";

/** `toml` with a loopback listener, one worker and no TTL floors, unless it sets those, and with `upstreams` as u1, u2… */
export function configFor(port, toml, upstreams = []) {
  const defaults = { listen_addresses: `['127.0.0.1:${port}']`, workers: 1, cache_min_ttl: 0, cache_neg_min_ttl: 0 };
  const [topLevel] = toml.split(/^\s*\[/m);
  return [
    ...Object.entries(defaults).flatMap(([key, value]) => (topLevel.includes(`${key} =`) ? [] : `${key} = ${value}`)),
    toml.replaceAll("$PORT", port),
    ...upstreams.map(({ url }, index) => `[static.u${index + 1}]\nurl = '${url}'`),
  ].join("\n");
}

export async function startResolver(toml = "", upstreams = [], { files = {}, clock = new Clock() } = {}) {
  const port = await freePort();
  const folder = scratchFolder({ ...files, "resolver.toml": configFor(port, toml, upstreams) });
  const logs = [];
  const log = new Log((_, message) => logs.push(message));
  const service = await Service.start(await loadPlan(folder.path("resolver.toml")), clock, log);
  return {
    port,
    clock,
    logs,
    service,
    folder,
    ask: (name, type = "A", options = {}) => ask(port, name, type, options),
    logged: (pattern) => untilLogged(() => logs.join("\n"), pattern),
    async [Symbol.asyncDispose]() {
      await service.stop();
      folder[Symbol.dispose]();
    },
  };
}

/** A resolver in front of one mock, which it holds as `upstream`. */
export async function resolverWith(script = undefined, toml = "", options = {}) {
  const upstream = await mockUpstream(script);
  const resolver = await startResolver(toml, [upstream], options);
  return {
    ...resolver,
    upstream,
    async [Symbol.asyncDispose]() {
      await resolver[Symbol.asyncDispose]();
      upstream.close();
    },
  };
}

/** `wrap(command, folder)` can put a sandbox or a tracer around the binary. */
export async function startBinary(toml = "", upstreams = [], { files = {}, wrap = (command, _) => command } = {}) {
  const port = await freePort();
  const folder = scratchFolder({ ...files, "resolver.toml": configFor(port, toml, upstreams) });
  const command = wrap([BINARY, "--config", folder.path("resolver.toml")], folder);
  const child = Bun.spawn(command, { cwd: folder.root, stdout: "ignore", stderr: "pipe" });
  let output = "";
  const drained = (async () => {
    for await (const text of child.stderr.pipeThrough(new TextDecoderStream())) output += text;
  })();
  const binary = {
    port,
    child,
    folder,
    output: () => output,
    ask: (name, type = "A", options = {}) => ask(port, name, type, options),
    logged: (pattern) => untilLogged(() => output, pattern),
    async stop() {
      child.kill();
      await Promise.all([child.exited, drained]);
      return child.exitCode;
    },
    async [Symbol.asyncDispose]() {
      await binary.stop();
      folder[Symbol.dispose]();
    },
  };
  await binary.logged(/listening on/).catch(async (error) => {
    await binary[Symbol.asyncDispose]();
    throw error;
  });
  return binary;
}

function untilLogged(read, pattern) {
  return eventually(() => {
    if (!pattern.test(read())) throw new Error(`nothing in the log matches ${pattern}:\n${read()}`);
  });
}

/** Returns once the first probes have ranked the upstreams. */
export async function startWhenProbed(toml, upstreams, count = upstreams.length) {
  const resolver = await startResolver(toml, upstreams);
  await resolver.logged(new RegExp(`(is up[^]*){${count}}`));
  return resolver;
}

/** The errors in a configuration, or else its warnings, as text. It has one upstream, u1, which is never asked. */
export async function problemsIn(toml, files = {}) {
  using folder = scratchFolder({ ...files, "resolver.toml": configFor(5398, toml, [{ url: "udp://127.0.0.1:9" }]) });
  try {
    return (await loadPlan(folder.path("resolver.toml"))).warnings.join("\n");
  } catch (error) {
    return error.message;
  }
}
