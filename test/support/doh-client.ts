/** A DoH client for tests. Each call has a connection of its own, unless it is given a `session`. */
import { testCertificates } from "./certificates.ts";

export const DNS_MESSAGE = "application/dns-message";

/** The whole response, as `{ status, headers, bytes }`. `tls: false` speaks plain HTTP. */
export async function askDoh(port, message, options = {}) {
  const { protocol = "http2", method = "POST", path = "/dns-query", host = "127.0.0.1", headers = {} } = options;
  const { tls = true, ca = tls && testCertificates().ca, serverName, wait = 8000 } = options;
  const session = options.session ?? new Bun.FetchSession();
  const inUrl = method === "GET" && message !== undefined;
  const search = inUrl ? `?dns=${Buffer.from(message).toString("base64url")}` : "";
  const origin = `${tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`;
  try {
    const response = await fetch(origin + path + search, {
      protocol: tls ? protocol : "http1.1",
      method,
      headers: { ...(method === "POST" && { "content-type": DNS_MESSAGE }), ...headers },
      body: inUrl ? undefined : message,
      tls: tls ? { ca, serverName } : undefined,
      session,
      proxy: false,
      signal: AbortSignal.timeout(wait),
    });
    return { status: response.status, headers: response.headers, bytes: Buffer.from(await response.bytes()) };
  } finally {
    if (options.session === undefined) session.close();
  }
}

/** The reply's bytes, or `undefined` if the status is not 200. The options are those of `askDoh`. */
export async function sendDoh(port, message, options = {}) {
  const { status, bytes } = await askDoh(port, message, options);
  return status === 200 ? bytes : undefined;
}
