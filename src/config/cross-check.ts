/** Checks that involve several settings, and warnings about settings that have no effect. */
import { isOpenWithoutLimit, OPEN_RESOLVER } from "./exposure.ts";
import type { Problems } from "./problems.ts";
import type { Config } from "./schema.ts";
import { checkSecrets } from "./secrets.ts";

/** dnscrypt-proxy's example file has these, so most operators never chose them and get no warning. */
const USUAL_LOAD_REDUCTION = 0.75;
const USUAL_NETPROBE_SECONDS = 60;

export function crossCheck(config: Config, problems: Problems): void {
  checkSecrets(config, problems);
  checkDnssec(config, problems);
  if (config.allowed_clients.length === 0) problems.warn("allowed_clients", "is empty, so every client is refused");
  if (isOpenWithoutLimit(config)) problems.warn("allowed_clients", `${OPEN_RESOLVER.detail}; ${OPEN_RESOLVER.fix}`);
  if (config.odoh_servers) problems.warn("odoh_servers", "Oblivious DoH is not supported; its servers are left out");
  if (config.monitoring_ui?.enabled) {
    const instead = config.monitoring_ui.prometheus_enabled ? "[admin] serves /metrics" : "see `resolver top`";
    problems.warn("monitoring_ui.enabled", `there is no web interface; ${instead}`);
  }
  if (config.tls_cipher_suite.length > 0) problems.warn("tls_cipher_suite", "has no effect; see tls_prefer_rsa");
  if (![undefined, 0, USUAL_LOAD_REDUCTION].includes(config.timeout_load_reduction)) {
    problems.warn("timeout_load_reduction", "has no effect; tcp_idle_timeout and max_clients bound TCP clients");
  }
  if (![undefined, 0, USUAL_NETPROBE_SECONDS].includes(config.netprobe_timeout)) {
    problems.warn(
      "netprobe_timeout",
      "has no effect; serving starts at once, and upstreams are retried until they are up",
    );
  }
  if (config.tls_client_auth?.creds.length) {
    problems.error("tls_client_auth", "is an old name; rename it to [doh_client_x509_auth]");
  }
}

function checkDnssec({ dnssec }: Config, problems: Problems): void {
  if (dnssec.validate) return;
  const isSet = {
    trust_anchor_file: dnssec.trust_anchor_file !== undefined,
    trust_anchors: dnssec.trust_anchors.length > 0,
    insecure: dnssec.insecure.length > 0,
    allow_sha1: dnssec.allow_sha1,
    aggressive_nsec: !dnssec.aggressive_nsec,
  };
  for (const [key, set] of Object.entries(isSet))
    if (set) problems.warn(`dnssec.${key}`, "has no effect without validate = true");
}
