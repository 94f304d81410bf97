/** The `proxy` and `http_proxy` settings. Their text may hold a password, so no message repeats it. */
import { isIP } from "node:net";
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { parseEndpoint } from "../../wire/address.ts";
import type { Proxy } from "../server.ts";

export type Proxies = Record<Proxy["protocol"], Proxy | undefined>;

const KINDS = {
  socks5: { key: "proxy", scheme: /^socks5h?$/i, port: 1080 },
  http: { key: "http_proxy", scheme: /^http$/i, port: 80 },
} as const;

/** RFC 1929 §2 */
const MAX_LOGIN_BYTES = 255;

export function loadProxies(config: Config, problems: Problems): Proxies {
  const socks5 = problems.attempt("proxy", () => parseProxy("socks5", config));
  const http = problems.attempt("http_proxy", () => parseProxy("http", config));
  if (socks5 && http) problems.warn("http_proxy", "DoH goes through it, and not through proxy, which carries the rest");
  for (const { protocol, endpoint } of [socks5, http].filter((proxy) => proxy !== undefined)) {
    if (isIP(endpoint.host) || !config.ignore_system_dns) continue;
    const cause = `the system's resolver is asked for '${endpoint.host}', and for nothing else`;
    problems.warn(KINDS[protocol].key, `${cause}; if that resolver is this one, give the proxy's IP address`);
  }
  return { socks5, http };
}

/** The SOCKS5 proxy. A malformed setting gives none here, and stops the load in `loadProxies`. */
export function proxyOf(config: Config): Proxy | undefined {
  try {
    return parseProxy("socks5", config);
  } catch {
    return undefined;
  }
}

function parseProxy(protocol: Proxy["protocol"], config: Config): Proxy | undefined {
  const kind = KINDS[protocol];
  const text = config[kind.key]?.trim();
  if (!text) return undefined;
  const [, scheme = "", userinfo, authority = ""] = /^(\w+):\/\/(?:(.*)@)?([^/@]*)\/?$/.exec(text) ?? [];
  const endpoint = parseEndpoint(authority, kind.port);
  if (!kind.scheme.test(scheme) || !endpoint) throw new Error(`expected ${protocol}://[user:password@]host[:port]`);
  if (endpoint.host.toLowerCase() === "localhost") endpoint.host = "127.0.0.1";
  const login = userinfo ? parseLogin(userinfo) : undefined;
  if (protocol === "socks5" && Object.values(login ?? {}).some((part) => Buffer.byteLength(part) > MAX_LOGIN_BYTES)) {
    throw new Error(`SOCKS5 takes a user name and a password of at most ${MAX_LOGIN_BYTES} bytes each`);
  }
  return { protocol, endpoint, login };
}

function parseLogin(userinfo: string): Proxy["login"] {
  const [user, ...rest] = userinfo.split(":");
  try {
    return { user: decodeURIComponent(user), password: decodeURIComponent(rest.join(":")) };
  } catch {
    throw new Error("write a '%' in the user name or the password as %25");
  }
}
