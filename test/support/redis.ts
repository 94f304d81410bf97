import { freePort, run } from "./harness.ts";
import { startPeer } from "./peers.ts";

export const PASSWORD = "open-sesame";

/** A real server that keeps nothing on disk, so it comes back empty. */
export async function startRedis() {
  const port = await freePort();
  const options = ["--bind", "127.0.0.1", "--port", `${port}`, "--save", "", "--requirepass", PASSWORD];
  let peer;
  const redis = {
    port,
    toml: `[redis]\nurl = 'redis://:${PASSWORD}@127.0.0.1:${port}'\n`,
    start: async () => void (peer = await startPeer(port, {}, () => ["redis-server", ...options])),
    kill: () => peer.stop(),
    signal: (signal) => peer.child.kill(signal),
    cli: async (...words) =>
      (await run(["redis-cli", "-h", "127.0.0.1", "-p", `${port}`, "-a", PASSWORD, ...words])).stdout.trim(),
    answerKeys: async () => (await redis.cli("KEYS", "resolver:v2:answers:*")).split("\n").filter(Boolean),
    [Symbol.asyncDispose]: () => peer.stop(),
  };
  await redis.start();
  return redis;
}
