/** The `url` of a `[static]` entry. `URL` is of no use here: it rewrites hosts, and only for the schemes it knows. */
import { isIP } from "node:net";
import { formatEndpoint } from "../../wire/address.ts";
import { DNS_PORT, HTTPS_PORT, TLS_PORT } from "../../wire/ports.ts";
import { hostAndPort, httpPath, peerAt, type ServerRoute } from "./route.ts";

/** Unbound writes a server as `IP@port#name`, where an IPv6 address has no brackets and either ending is optional. */
const UNBOUND_FORM = /^((?:tls|quic):\/\/)\[?([\da-f.:]+)\]?(?:@(\d+))?(?:#(.*))?$/i;

/** `serverName` is the name in the server's certificate, for a URL whose host is an address. */
export function parseServerUrl(text: string, serverName?: string): ServerRoute {
  const [url, nameInUrl] = splitName(text.trim());
  if (nameInUrl !== undefined && serverName !== undefined)
    throw new Error("it has a #name; remove that or server_name");
  const route = parseRoute(url);
  const name = (nameInUrl ?? serverName)?.trim();
  if (name === undefined) return route;
  if (!("pins" in route)) throw new Error("this server does not use TLS, so it has no name to verify; remove the name");
  if (route.address === undefined) throw new Error("with a server name, its host must be the IP address to dial");
  if (name.includes(":")) throw new Error(`the server name ${JSON.stringify(name)} must be a host name alone`);
  return { ...route, endpoint: peerAt(name, route.endpoint.port).endpoint };
}

/** Gives an ordinary URL, and the name that followed it. */
function splitName(text: string): [string, string | undefined] {
  const [, scheme, host = "", port, name] = (/[@#]/.test(text) && UNBOUND_FORM.exec(text)) || [];
  if (isIP(host) !== 0)
    return [scheme + formatEndpoint({ host, port: port === undefined ? TLS_PORT : Number(port) }), name];
  const [, url = text, fragment] = /^((?:tls|quic):[^#]*)#(.*)$/i.exec(text) ?? [];
  return [url, fragment];
}

function parseRoute(text: string): ServerRoute {
  const [, scheme = "", authority = "", path = ""] = /^(\w+):\/\/([^/]*)(.*)$/s.exec(text) ?? [];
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
