/** A QUIC mock in a process of its own, so that it can be killed or frozen. */
import { sendUdp } from "./dns.ts";

/** `mock` is `mockDoh3` or `mockDoq`, in front of the mock on `backendPort`. `ca` is the issuer of its certificate. */
export async function quicProcess(mock, backendPort) {
  const { promise, resolve, reject } = Promise.withResolvers();
  const child = Bun.spawn([process.execPath, import.meta.path, mock, String(backendPort)], {
    env: { ...process.env, NODE_NO_WARNINGS: "1" },
    stderr: "inherit",
    ipc: resolve,
    onExit: () => reject(new Error(`${mock} did not start`)),
  });
  const stop = async () => {
    child.kill("SIGKILL");
    await child.exited;
  };
  return { ...(await promise), child, [Symbol.asyncDispose]: stop };
}

if (import.meta.main) {
  const [mock, backendPort] = process.argv.slice(2);
  const { testCertificates } = await import("./certificates.ts");
  const mocks = await import("./mock-quic.ts");
  const { port } = await mocks[mock]((request) => sendUdp(Number(backendPort), request.bytes));
  process.on("disconnect", () => process.exit());
  process.send({ port, ca: testCertificates().ca });
}
