/** Domains that the public DNS has no answer for. */
import type { Query } from "../../query/query.ts";
import type { Labels } from "../../wire/labels.ts";
import { NameMap } from "../../wire/name-map.ts";
import { nameFromText } from "../../wire/name.ts";

function numbered(first: number, last: number, parent: string): string[] {
  return Array.from({ length: last - first + 1 }, (_, index) => `${first + index}.${parent}`);
}

const ipv4 = (labels: string): string => `${labels}.in-addr.arpa`;
const ipv6 = (labels: string): string => `${labels}.ip6.arpa`;

export const LOOPBACK_REVERSE = [ipv4("1.0.0.127"), ipv6(`1${".0".repeat(31)}`)];

/** RFC 6761 §6.4, RFC 7686 and RFC 6762. */
export const SPECIAL_DOMAINS = ["invalid", "onion", "local"];

/** Zones that each network serves for itself (RFC 8375, RFC 6303, RFC 7793). Their parents do delegate them. */
export const PRIVATE_ZONES = [
  "home.arpa",
  ...["0", "10", "127", "254.169", "168.192", ...numbered(16, 31, "172"), ...numbered(64, 127, "100")].map(ipv4),
  ...["d.f", "8.e.f", "9.e.f", "a.e.f", "b.e.f", `0${".0".repeat(31)}`].map(ipv6),
];

/** Domains that are reserved, or that routers and offices use without owning them. */
export const UNDELEGATED_DOMAINS = [
  ...["2.0.192", "100.51.198", "113.0.203", "255.255.255.255"].map(ipv4),
  ...["8.b.d.0.1.0.0.2", "f.f"].map(ipv6),
  ...`6tisch.arpa eap.arpa service.arpa fritz.box
    1 airdream alt api bbrouter belkin bind blinkap corp davolink dearmyrouter dhcp dlink domain envoy example grp gw==
    home hub internal intra intranet ksyun lan loc localdomain localnet mail modem mynet myrouter novalocal
    openstacklocal priv private prv router telus test totolink wlan_ap workgroup zghjccbob3n0`.split(/\s+/),
];

const mapOf = (domains: string[]): NameMap<true> => new NameMap(domains.map((text) => [nameFromText(text), true]));
const DELEGATED = mapOf(PRIVATE_ZONES);
const RESERVED = mapOf([...SPECIAL_DOMAINS, ...PRIVATE_ZONES, ...UNDELEGATED_DOMAINS]);

/** Whether a name, or one of its suffixes, lies in one of these domains. */
export function isReserved(labels: Labels, suffix: number = 0): boolean {
  return RESERVED.closest(labels, suffix) === true;
}

/** Whether public servers may be asked for the DS records of a domain that is otherwise kept from them. */
export function hasPublicParent({ labels, dnssecOk }: Query): boolean {
  // RFC 8375 §4: a client that validates needs the parent's proof that the zone is unsigned.
  if (dnssecOk && DELEGATED.get(labels)) return true;
  // A top-level domain of the operator's own is nearly always made up.
  return labels.count > 1 && !isReserved(labels);
}
