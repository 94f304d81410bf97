/** `-show-certs`: the hashes that a stamp can pin. */
import { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { createLookup } from "../../upstreams/bootstrap.ts";
import type { HttpsTarget, TlsTarget } from "../../upstreams/server.ts";
import { addressToDial } from "../../upstreams/tls/address.ts";
import { dialTls } from "../../upstreams/tls/connect.ts";
import { chainOf, isPinned, pinOf } from "../../upstreams/tls/pins.ts";
import { print, warningLog } from "../print.ts";
import { loadUpstreams } from "../server.ts";

export async function showCerts(configFile: string): Promise<void> {
  const { servers, config } = loadUpstreams(configFile);
  const log = warningLog();
  const lookup = createLookup(config, new Clock(), log);

  async function describe(target: HttpsTarget | TlsTarget): Promise<string[]> {
    const address = await addressToDial(target, lookup, 0, config.timeout);
    // Pins are ignored, since this is how outdated ones are found. The chain is still verified, and no query is sent.
    const dial = dialTls({ ...target, pins: [] }, address, log);
    const socket = await dial(
      target.protocol === "tls" ? ["dot"] : ["h2", "http/1.1"],
      AbortSignal.timeout(config.timeout),
    );
    const chain = chainOf(socket.getPeerCertificate(true));
    socket.destroy();
    const lines = chain.map((each) => `[${(each.subject ?? "").replaceAll("\n", ",")}] [${pinOf(each).toHex()}]`);
    return target.pins.length === 0 || isPinned(chain, target.pins)
      ? lines
      : [...lines, "its stamp pins none of these"];
  }

  const waiting = servers.defaults.values();
  let failures = 0;
  async function work(): Promise<void> {
    for (const { name, target } of waiting) {
      const show = (line: string): void => print(`${name}: ${line}`);
      try {
        if (target.protocol === "https" || target.protocol === "tls") (await describe(target)).forEach(show);
        else show(`skipped: ${target.protocol} is not TLS over TCP`);
      } catch (error) {
        failures++;
        show(`failed: ${messageOf(error)}`);
      }
    }
  }
  await Promise.all(Array.from({ length: config.cert_refresh_concurrency }, work));
  if (failures > 0) throw new Error(`${failures} of ${servers.defaults.length} servers showed no valid certificate`);
}
