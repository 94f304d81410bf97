import type { ChainReport } from "./follow.ts";
import type { ChainRow } from "./rows.ts";

export function isBroken({ status }: ChainReport | ChainRow): boolean {
  return status === "bogus" || status === "unknown";
}

export function* chainLines(report: ChainReport): Generator<string> {
  const { name, type, server, time, validates, status, reason, links } = report;
  yield `question  ${name} ${type}`;
  yield `status    ${status}${validates ? "" : " (the resolver does not check: validate is off in [dnssec])"}`;
  if (reason !== null) yield `reason    ${reason}`;
  yield `server    ${server}`;
  yield `clock     ${time}`;
  if (links.length > 0) yield "";

  const padded = (link: ChainRow, key: "status" | "name" | "type"): string =>
    link[key].padEnd(Math.max(...links.map((each) => each[key].length)));
  for (const link of links) {
    const signatures = link.signatures.map(
      ({ keyTag, signer, inception, expiration }) =>
        `signed by ${signer} key ${keyTag}, ${shortDate(inception)} to ${shortDate(expiration)}`,
    );
    const columns = [padded(link, "status"), padded(link, "name"), padded(link, "type")];
    yield `${isBroken(link) ? ">" : " "} ${columns.join("  ")}  ${[link.detail, ...signatures].join("; ")}`;
  }
}

/** Where the time of day matters, the reason gives it. */
function shortDate(time: string): string {
  return time.slice(0, "YYYY-MM-DD".length);
}
