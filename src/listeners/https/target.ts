/** What a request's URL says, read without the cost of `new URL`. */
import { isIP } from "node:net";
import { parseEndpoint } from "../../wire/address.ts";
import { HTTPS_PORT } from "../../wire/ports.ts";
import { clientIdIn } from "../client-id.ts";

export interface DohTarget {
  clientId: string | undefined;
}

/** Bun leaves out the origin if `Host` is missing or malformed. */
const HOST_AND_PATH = /^(?:https?:\/\/([^/]*))?(.*)$/s;
/** One segment, no longer than a label. */
const CLIENT_ID = /^\/([\w.~-]{1,63})\/?$/;
const DNS_PARAMETER = /[?&]dns=([\w-]+)(?:=|%3[dD]){0,2}(?:&|$)/;

/** `location` is a URL up to its `?`. Gives `undefined` unless it leads to `servedPath`, or one segment below. */
export function targetOf(location: string, servedPath: string): DohTarget | undefined {
  const [, authority = "", path = ""] = HOST_AND_PATH.exec(location) ?? [];
  const base = servedPath.replace(/\/$/, "");
  if (!path.startsWith(base)) return undefined;
  const rest = path.slice(base.length);
  if (rest === "" || rest === "/") {
    const host = parseEndpoint(authority, HTTPS_PORT)?.host;
    return { clientId: host === undefined || isIP(host) ? undefined : clientIdIn(host) };
  }
  const clientId = CLIENT_ID.exec(rest)?.[1].toLowerCase();
  return clientId === undefined ? undefined : { clientId };
}

/** The `dns` parameter in a URL's query, if it is sound base64url (RFC 8484 §4.1). */
export function dnsParameter(search: string): string | undefined {
  const text = DNS_PARAMETER.exec(search)?.[1];
  return text === undefined || text.length % 4 === 1 ? undefined : text;
}
