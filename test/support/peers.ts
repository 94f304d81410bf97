/** Real servers from Debian, on loopback. */
import net from "node:net";
import { eventually, scratchFolder } from "./harness.ts";

/** Starts `command(folder)` in a scratch folder holding `files`, and waits until it accepts TCP on `port`. */
export async function startPeer(port, files, command) {
  const folder = scratchFolder(files);
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
  const log = Bun.file(folder.write("peer.log", ""));
  const child = Bun.spawn(command(folder), { cwd: folder.root, env, stdout: log, stderr: log });
  const stop = async () => {
    child.kill("SIGKILL");
    await child.exited;
    folder[Symbol.dispose]();
  };
  await eventually(() => accepts(port)).catch(async () => {
    const output = await log.text();
    await stop();
    throw new Error(`the peer did not start:\n${output}`);
  });
  return { port, folder, child, stop, [Symbol.asyncDispose]: stop };
}

function accepts(port) {
  return new Promise((resolve, reject) => {
    const socket = net.connect(port, "127.0.0.1", () => resolve(socket.destroy())).on("error", reject);
  });
}

/** dnsdist with plain DNS on `port`, in front of the mock on `backendPort`. `lua` adds listeners and rules. */
export function startDnsdist(port, backendPort, lua = "", files = {}) {
  const config = `
    setSecurityPollSuffix("")
    setLocal("127.0.0.1:${port}")
    newServer({ address = "127.0.0.1:${backendPort}" }):setUp()
    ${lua}`;
  const command = (folder) => ["dnsdist", "--supervised", "--disable-syslog", "-C", folder.path("dnsdist.conf")];
  return startPeer(port, { ...files, "dnsdist.conf": config }, command);
}
