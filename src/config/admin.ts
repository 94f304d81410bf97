/** `[admin]`: metrics, health checks and the JSON API. */
import * as v from "valibot";
import { isLoopback } from "../wire/address.ts";
import { placeholderFault } from "./secrets.ts";
import { originOf, suppliable } from "./supplied.ts";
import { about, flag, integer, ipEndpoint, table, text } from "./values.ts";

/** It travels in an HTTP header, and wrong guesses are not slowed down, so it must be long. */
const TOKEN = /^[!-~]{16,1024}$/;
const MAKE_ONE = "make one with `openssl rand -hex 32`";
/** A search of the recent queries reads them all, on the main thread. */
const MAX_RECENT = 100_000;

const adminTable = table({
  listen_address: about(ipEndpoint)`Where the admin API is served. A change needs a restart`,
  ...suppliable("token", v.optional(v.pipe(text, v.trim())))`
    The API's bearer token: 16 to 1024 ASCII characters, without spaces. Required unless the address is loopback. A
    placeholder, such as "change-me", is an error`,
  ...suppliable("metrics_token", v.optional(v.pipe(text, v.trim())))`
    A second token of the same form, which opens "/metrics" and nothing else. It needs "token" beside it`,
  top: about(flag(false))`Count the busiest names, blocked names and clients`,
  recent: about(v.optional(integer(0, MAX_RECENT), 0))`
    How many of the latest queries to keep in memory for "resolver log"`,
});

type Admin = v.InferOutput<typeof adminTable>;

const admin = v.pipe(
  adminTable,
  v.rawCheck(({ dataset, addIssue }) => {
    const message = dataset.typed ? accessFault(dataset.value) : undefined;
    if (message !== undefined) addIssue({ message });
  }),
);

export const adminSettings = {
  admin: about(v.optional(admin))`Metrics, health checks and the JSON API. Off without this table`,
};

export function tokenOf(config: { admin?: Admin | undefined }): string | undefined {
  return config.admin?.token;
}

function accessFault(settings: Admin): string | undefined {
  const { host } = settings.listen_address;
  const { token, token_file, token_env, metrics_token, metrics_token_file, metrics_token_env } = settings;
  if ((token ?? token_file ?? token_env) === undefined) {
    if (!isLoopback(host))
      return `${host} is not a loopback address, so it needs a token, token_file or token_env; ${MAKE_ONE}`;
    if ((metrics_token ?? metrics_token_file ?? metrics_token_env) !== undefined)
      return `metrics_token needs a token beside it, or every route stays open; ${MAKE_ONE}`;
  }
  if (token !== undefined && token === metrics_token) return `metrics_token must differ from token; ${MAKE_ONE}`;
  return tokenFault(settings, "token") ?? tokenFault(settings, "metrics_token");
}

function tokenFault(settings: Admin, key: "token" | "metrics_token"): string | undefined {
  const token = settings[key];
  if (token === undefined) return undefined;
  const misshapen = TOKEN.test(token) ? undefined : "must hold 16 to 1024 ASCII characters, with no spaces";
  const fault = placeholderFault(token) ?? misshapen;
  return fault && `${originOf(settings, key)} ${fault}; ${MAKE_ONE}`;
}
