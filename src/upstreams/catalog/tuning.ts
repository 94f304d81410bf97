/** `keepalive` and the `tls_*` settings, and warnings about servers to which they do not apply. */
import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { fetchCanCarry } from "../doh/fetch-connection.ts";
import type { Server, TlsTuning } from "../server.ts";

/** The default, and what dnscrypt-proxy's example file sets. Only another value shows that a period was chosen. */
const STOCK_KEEPALIVES = [5, 30];
const TLS_KEYS = ["tls_disable_session_tickets", "tls_prefer_rsa", "tls_key_log_file"] as const;

export function loadTuning(config: Config, problems: Problems): TlsTuning {
  const keyLogFile = config.tls_key_log_file;
  if (keyLogFile !== undefined) {
    problems.attempt("tls_key_log_file", () =>
      accessSync(existsSync(keyLogFile) ? keyLogFile : dirname(keyLogFile), constants.W_OK),
    );
    problems.warn("tls_key_log_file", `whoever reads ${keyLogFile} can decrypt the queries; use it for debugging only`);
  }
  if (config.http3_probe && !config.http3) problems.warn("http3_probe", "has no effect without http3 = true");
  return {
    keepAliveSeconds: config.keepalive,
    noResumption: config.tls_disable_session_tickets,
    preferRsa: config.tls_prefer_rsa,
    keyLogFile,
  };
}

/** The settings in force that only TLS over TCP obeys. */
export function tcpOnlyKeys(config: Config): string[] {
  return TLS_KEYS.filter((key) => config[key]);
}

export function checkTuning(servers: Server[], config: Config, problems: Problems): void {
  const overQuic = servers.find(({ target }) => target.protocol === "quic" || target.protocol === "h3");
  for (const key of tcpOnlyKeys(config)) {
    if (overQuic) problems.warn(key, `does not apply to servers reached over QUIC, such as '${overQuic.name}'`);
  }
  const fetched = servers.find(({ target }) => target.protocol === "https" && fetchCanCarry(target));
  if (fetched && !STOCK_KEEPALIVES.includes(config.keepalive)) {
    problems.warn(
      "keepalive",
      `does not apply to unpinned DoH servers such as '${fetched.name}', which DNS probes keep alive`,
    );
  }
  const heldBack = servers.find(({ target }) => target.protocol === "https" && target.http3 === undefined);
  if (heldBack && config.http3) {
    const cause = "it cannot be combined with a proxy, certificate hashes or a tls_* setting";
    problems.warn("http3", `servers such as '${heldBack.name}' stay on HTTP/2: ${cause}`);
  }
}
