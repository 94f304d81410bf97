/** A resolver with a dynamic zone that is followed from process to process, and writers that keep updating it. */
import { copyFileSync, readFileSync, renameSync } from "node:fs";
import { times } from "./dns.ts";
import { eventually } from "./harness.ts";
import { startBinary } from "./resolver.ts";
import { txt, update, ZONE_FILES, zoneToml } from "./tsig.ts";

const MAX_UPDATES_A_WRITER = 2000;

function hasExited(pid) {
  try {
    return /State:\s*Z[^]*Threads:\s*1\n/.test(readFileSync(`/proc/${pid}/status`, "utf8"));
  } catch {
    return true;
  }
}

function exitOf(pid) {
  return eventually(() => {
    if (!hasExited(pid)) throw new Error(`process ${pid} is still running`);
  }, 20_000);
}

export async function startSuccession(top, tables = "", first = undefined) {
  const wrap = ([binary, ...args], folder) => {
    copyFileSync(first ?? binary, folder.path("bin"));
    return [folder.path("bin"), ...args];
  };
  const server = await startBinary(zoneToml(top, tables), [{ url: "udp://127.0.0.1:9" }], { ...ZONE_FILES, wrap });
  const pids = () => [
    server.child.pid,
    ...Array.from(server.output().matchAll(/handing over to process (\d+)/g), ([, pid]) => Number(pid)),
  ];
  let pid = server.child.pid;
  return {
    ...server,
    pid: () => pid,
    install(binary) {
      copyFileSync(binary, server.folder.path("bin.new"));
      renameSync(server.folder.path("bin.new"), server.folder.path("bin"));
    },
    async takeOver() {
      process.kill(pid, "SIGUSR2");
      await exitOf(pid).catch((error) =>
        Promise.reject(new Error(`${error.message}\n${server.output().slice(-2000)}`)),
      );
      pid = pids().at(-1);
    },
    async [Symbol.asyncDispose]() {
      for (const each of new Set([pid, pids().at(-1)])) if (!hasExited(each)) process.kill(each, "SIGKILL");
      await server[Symbol.asyncDispose]();
    },
  };
}

/** Each update adds a name of its own. */
export function startWriters(server, count, pauseMs = 5) {
  const acknowledged = [];
  const failures = new Set();
  let running = true;
  const writers = times(count, async (writer) => {
    for (let n = 0; running && n < MAX_UPDATES_A_WRITER; n++) {
      const name = `${n}.${writer}.dyn.test`;
      const rcode = await update(server.port, [txt(name, "x")]).catch(String);
      if (rcode === "NOERROR") acknowledged.push(name);
      else failures.add(rcode);
      // The pause only limits the rate.
      await Bun.sleep(rcode === "NOERROR" ? pauseMs : pauseMs + 20);
    }
  });
  return {
    acknowledged,
    failures,
    progress() {
      const target = acknowledged.length + count;
      return eventually(() => {
        if (acknowledged.length < target) throw new Error("updates are not acknowledged");
      }, 20_000);
    },
    /** The names that were acknowledged, and are not served. */
    async lost() {
      const lost = [];
      for (const name of acknowledged.slice()) if ((await server.ask(name, "TXT")).data.length === 0) lost.push(name);
      return lost;
    },
    async [Symbol.asyncDispose]() {
      running = false;
      await Promise.all(writers);
    },
  };
}
