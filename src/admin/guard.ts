/** Access checks. A browser on a trusted machine is the threat: any page that it shows can send requests here. */
import { timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { parseEndpoint } from "../wire/address.ts";

const HTTP_PORT = 80;

/** A request that is turned down, with its HTTP status. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly headers: Record<string, string> = {},
  ) {
    super(message);
  }
}

/** Any one of `tokens` opens the route. */
export function checkAccess({ headers }: Request, tokens: string[]): void {
  if (headers.has("origin")) throw new Refusal(403, "requests from web pages are not taken");
  if (tokens.length === 0) checkHost(headers.get("host") ?? "");
  else checkToken(headers.get("authorization") ?? "", tokens);
}

/** A page cannot send this type to another origin without a preflight, which is never granted. */
export function checkJson({ headers }: Request): void {
  if (!/^application\/json\s*(;|$)/i.test(headers.get("content-type") ?? ""))
    throw new Refusal(415, "expected Content-Type: application/json");
}

/** A page that rebinds its own name to loopback still sends that name. It cannot know a token. */
function checkHost(header: string): void {
  const host = parseEndpoint(header.toLowerCase(), HTTP_PORT)?.host ?? "";
  if (host !== "localhost" && isIP(host) === 0)
    throw new Refusal(403, "without a token, the Host must be an IP address or localhost");
}

function checkToken(header: string, tokens: string[]): void {
  const [, given = ""] = /^Bearer +(.*)$/i.exec(header) ?? [];
  if (!tokens.some((token) => timingSafeEqual(digestOf(given), digestOf(token))))
    throw new Refusal(401, "expected the admin token, as Authorization: Bearer TOKEN", {
      "www-authenticate": "Bearer",
    });
}

/** Digests are equally long, so comparing them does not give away the token's length. */
function digestOf(text: string): Uint8Array {
  return new Bun.CryptoHasher("sha256").update(text).digest();
}
