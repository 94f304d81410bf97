/** The conditions of the `[[rule]]` entries that an import writes. */

/** More would come near the limit on operators in a condition. */
const MAX_SPELT_DOMAINS = 50;

export const SINGLE_LABEL: string = String.raw`host matches '^[^.]+\.$'`;

export function literal(text: string): string {
  return `'${text.replace(/['\\]/g, "\\$&")}'`;
}

export function literals(texts: string[]): string {
  return `[${texts.map(literal).join(", ")}]`;
}

/** Matches one name, or for `*.example.com` its subdomains alone. */
export function hostIs(name: string): string {
  return name.startsWith("*.") ? `host endsWith ${literal(`${name.slice(1)}.`)}` : `host == ${literal(name)}`;
}

/** Matches a domain and its subdomains. */
export function underDomain(domain: string): string {
  return `host == ${literal(domain)} or ${hostIs(`*.${domain}`)}`;
}

export function underDomains(domains: string[]): string {
  if (domains.length <= MAX_SPELT_DOMAINS) return domains.map(underDomain).join(" or ");
  return `host matches ${literal(`(^|[.])(${domains.map((domain) => domain.replaceAll(".", "[.]")).join("|")})[.]$`)}`;
}
