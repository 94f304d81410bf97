/** `[admin]`: metrics, health checks and the JSON API. */
import * as v from "valibot";
import { messageOf } from "../system/errors.ts";
import { formatAddress, parseAddress } from "../wire/address.ts";
import { readText } from "./problems.ts";
import { placeholderFault } from "./secrets.ts";
import { flag, integer, ipEndpoint, path, table, text } from "./values.ts";

/** It travels in an HTTP header, and nothing slows down a guesser. */
const TOKEN = /^[!-~]{16,1024}$/;
const MAKE_ONE = "make one with `openssl rand -hex 32`";
/** A search reads them all, on the main thread. */
const MAX_RECENT = 100_000;

const written = table({
  listen_address: ipEndpoint,
  token: v.optional(text),
  token_file: v.optional(path),
  top: flag(false),
  recent: v.optional(integer(0, MAX_RECENT), 0),
});

type Admin = v.InferOutput<typeof written>;

/** The file is read while loading, so a reload takes a new token or, if it is unusable, keeps the old one. */
const admin = v.pipe(
  written,
  v.rawTransform(({ dataset, addIssue, NEVER }): Admin => {
    try {
      return { ...dataset.value, token: loadToken(dataset.value) };
    } catch (error) {
      addIssue({ message: messageOf(error) });
      return NEVER;
    }
  }),
);

export const adminSettings = { admin: v.optional(admin) };

export function tokenOf(config: { admin?: Admin | undefined }): string | undefined {
  return config.admin?.token;
}

function loadToken({ listen_address: { host }, token, token_file }: Admin): string | undefined {
  if (token !== undefined && token_file !== undefined) throw new Error("has both token and token_file; keep one");
  const given = (token_file === undefined ? token : readText(token_file))?.trim();
  if (given === undefined) {
    if (isLoopback(host)) return undefined;
    throw new Error(`${host} is not a loopback address, so it needs a token or a token_file; ${MAKE_ONE}`);
  }
  const fault = placeholderFault(given);
  if (fault !== undefined) throw new Error(`${token_file ?? "token"} ${fault}; ${MAKE_ONE}`);
  if (TOKEN.test(given)) return given;
  throw new Error(`${token_file ?? "token"} must hold 16 to 1024 ASCII characters, with no spaces; ${MAKE_ONE}`);
}

export function isLoopback(host: string): boolean {
  const address = parseAddress(host);
  return address !== undefined && /^(127\.|::1$)/.test(formatAddress(address));
}
