/** The `url` of a `[static]` entry. `URL` is of no use here: it rewrites hosts, and only for the schemes it knows. */
import { DNS_PORT, HTTPS_PORT, TLS_PORT } from "../../wire/ports.ts";
import { hostAndPort, httpPath, peerAt, type Route } from "./route.ts";

export function parseServerUrl(text: string): Route {
  const [, scheme = "", authority = "", path = ""] = /^(\w+):\/\/([^/]*)(.*)$/s.exec(text.trim()) ?? [];
  if (authority.includes("@")) throw new Error("a user name or a password in the URL is not supported");
  const protocol = scheme.toLowerCase();
  switch (protocol) {
    case "udp":
    case "tcp":
      refusePath(protocol, path);
      return { protocol, endpoint: hostAndPort(authority, DNS_PORT) };
    case "tls":
    case "quic":
      refusePath(protocol, path);
      return { protocol, ...peerAt(authority, TLS_PORT) };
    case "https":
    case "h3":
      return { protocol, ...peerAt(authority, HTTPS_PORT), path: httpPath(path) };
    case "sdns":
      throw new Error("this is a stamp; write it as stamp = '…'");
    default:
      throw new Error("expected udp://, tcp://, tls:// or quic://host[:port], or https:// or h3://host[:port]/path");
  }
}

function refusePath(protocol: string, path: string): void {
  if (path !== "" && path !== "/") throw new Error(`${protocol}:// takes no path; remove ${JSON.stringify(path)}`);
}
