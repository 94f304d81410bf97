/** The lease files of dnsmasq, Kea and ISC dhcpd. A record that is cut short or unsound is left out. */
import { parseLeaseName, parseMac } from "../../config/devices.ts";
import { formatAddress, parseAddress } from "../../wire/address.ts";

export interface Lease {
  /** In its canonical form. */
  address: string;
  mac: string | undefined;
  name: string | undefined;
  /** In Unix seconds. */
  expires: number;
}

/** The fields of a lease as they are written. */
interface Written {
  address: string;
  mac: string | undefined;
  host: string | undefined;
  expires: number;
}

const ENDED = 0;
/** Below this, dnsmasq's number is 0 for "never", or the lease's length on a machine without a clock. */
const EARLIEST_DATE = 1e9;
const KEA_ASSIGNED = "0";
const KEA_DELEGATED_PREFIX = "2";

/** In the order of the file, where a later lease of an address replaces an earlier one. */
export function parseLeases(text: string): Lease[] {
  const lines = text
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"));
  return recordsIn(lines).flatMap(({ address: written, mac = "", host = "", expires }) => {
    const address = parseAddress(written);
    if (address === undefined || Number.isNaN(expires)) return [];
    return { address: formatAddress(address), mac: parseMac(mac), name: parseLeaseName(host.split(".")[0]), expires };
  });
}

function recordsIn(lines: string[]): Written[] {
  if (lines.length === 0) return [];
  if (lines[0].startsWith("address,")) return fromKea(lines);
  if (/^(\d+\s+\S+\s+[\da-f]*[.:]|duid\s)/i.test(lines[0])) return fromDnsmasq(lines);
  if (/[;{]$/.test(lines[0])) return fromIsc(lines);
  throw new Error("it is not a lease file of dnsmasq, Kea (CSV) or ISC dhcpd");
}

/** `EXPIRY MAC ADDRESS NAME CLIENT-ID`. DHCPv6 has a number in place of the MAC address, and `*` is no name. */
function fromDnsmasq(lines: string[]): Written[] {
  return lines.flatMap((line) => {
    const [expiry, mac, address, host, clientId] = line.split(/\s+/);
    if (clientId === undefined) return [];
    return { address, mac, host, expires: Number(expiry) < EARLIEST_DATE ? Infinity : Number(expiry) };
  });
}

/** The columns differ between versions and address families. Kea escapes any comma within a field. */
function fromKea([header, ...rows]: string[]): Written[] {
  const columns = header.split(",");
  return rows.flatMap((row) => {
    const fields = row.split(",");
    if (fields.length < columns.length) return [];
    const field = (name: string): string | undefined => fields[columns.indexOf(name)];
    if (field("lease_type") === KEA_DELEGATED_PREFIX) return [];
    const isHeld = field("valid_lifetime") !== "0" && (field("state") ?? KEA_ASSIGNED) === KEA_ASSIGNED;
    const expires = isHeld ? Number(field("expire")) : ENDED;
    return { address: fields[0], mac: field("hwaddr"), host: field("hostname"), expires };
  });
}

/** dhcpd.leases(5). Its DHCPv6 records have neither names nor MAC addresses. */
function fromIsc(lines: string[]): Written[] {
  const leases: Written[] = [];
  let lease: Written | undefined;
  let isActive = true;
  for (const line of lines) {
    const [keyword, first = "", second = "", third = ""] = line.split(/[\s;"]+/);
    if (keyword === "lease") {
      lease = { address: first, mac: undefined, host: undefined, expires: Infinity };
      isActive = true;
    } else if (lease === undefined) continue;
    else if (keyword === "ends") lease.expires = iscTime(first, second, third);
    else if (keyword === "binding") isActive = second === "active";
    else if (keyword === "hardware") lease.mac = second;
    else if (keyword === "client-hostname") lease.host = /"(.*)"/.exec(line)?.[1];
    else if (keyword === "}") {
      leases.push(isActive ? lease : { ...lease, expires: ENDED });
      lease = undefined;
    }
  }
  return leases;
}

/** `never`, `epoch SECONDS`, or a weekday, a date and a time in UTC. */
function iscTime(first: string, second: string, third: string): number {
  if (first === "never") return Infinity;
  return first === "epoch" ? Number(second) : Date.parse(`${second.replaceAll("/", "-")}T${third}Z`) / 1000;
}
