import * as v from "valibot";
import { suppliable } from "./supplied.ts";
import { about, parsed, table, text } from "./values.ts";

const NETWORK_SCHEMES = ["redis:", "rediss:", "valkey:", "valkeys:"];

/** A host is required, since the client would choose one that the configuration does not name. */
function isRedisUrl(given: string): boolean {
  const url = URL.parse(given);
  if (url === null) return false;
  if (url.protocol === "redis+unix:") return url.host === "" && url.pathname.length > 1;
  return NETWORK_SCHEMES.includes(url.protocol) && url.hostname !== "" && /^\/?\d*$/.test(url.pathname);
}

const url = parsed(
  (given) => (isRedisUrl(given) ? new URL(given).href : undefined),
  "a URL such as 'redis://127.0.0.1:6379', 'rediss://user:password@host/0' or, with no password, 'redis+unix:///run/redis.sock'",
);

/** None of these characters means anything in a SCAN pattern. */
const prefix = parsed(
  (given) => (/^[\w.:-]{1,64}$/.test(given) ? given : undefined),
  "1 to 64 letters, digits or any of . : _ -, such as 'resolver:'",
);

const redis = v.pipe(
  table({
    url: about(url)`
      "redis://", "rediss://" (TLS), "valkey://", "valkeys://", or "redis+unix:///path", which takes no password. Logs
      show only the host and port, or the path`,
    ...suppliable("password", v.optional(text))`The password, as it is, if "url" has none. A user name stays in "url"`,
    prefix: about(v.optional(prefix, "resolver:"))`
      Starts every key and channel. Give each fleet its own, even in different databases, since channels span them`,
  }),
  // The client takes a password in the URL alone.
  v.rawTransform(({ dataset: { value }, addIssue }) => {
    if (value.password === undefined) return value;
    const login = new URL(value.url);
    if (login.host === "") addIssue({ message: "redis+unix: takes no password; guard the socket with unixsocketperm" });
    if (login.password !== "") addIssue({ message: "url holds a password too; keep one" });
    login.password = encodeURIComponent(value.password.toWellFormed());
    return { ...value, url: login.href };
  }),
);

export const redisSettings = {
  redis: about(v.optional(redis))`
    The Redis or Valkey server through which instances share answers, dynamic records, pauses and overrides`,
};
