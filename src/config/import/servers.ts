/** Upstreams as `[static]` entries, and the rules that send domains to them. */
import { isIP } from "node:net";
import { type Endpoint, formatEndpoint } from "../../wire/address.ts";
import type { TomlDraft, TomlValues } from "./draft.ts";
import type { Setting } from "./setting.ts";

export const SERVERS_HEADING = "Upstreams";

const STAMP_KINDS = { udp: 0, https: 2, tls: 3, quic: 4 };
const STAMP_CLAIMS_BYTES = 8;

export class StaticServers {
  readonly #names = new Map<string, string>();

  constructor(private readonly draft: TomlDraft) {}

  /** The name of the entry, which is written when it is first met. */
  add(kind: string, hint: string, entry: TomlValues): string {
    return this.#names.getOrInsertComputed(JSON.stringify(entry), () => {
      const name = this.draft.name(kind, hint);
      this.draft.table(["static", name], entry);
      return name;
    });
  }

  /** One name, or none if the server has no address. */
  addPlain(source: Setting, scheme: "udp" | "tcp", endpoint: Endpoint | undefined): string[] {
    if (endpoint !== undefined && isIP(endpoint.host)) {
      return [this.add(scheme, endpoint.host, { url: `${scheme}://${formatEndpoint(endpoint)}` })];
    }
    source.leaveOut("a plain DNS server needs an IP address");
    return [];
  }

  setDefault(source: Setting, names: string[]): void {
    if (names.length === 0) throw source.error("has no usable upstream; a plain DNS server needs an IP address");
    this.draft.set(SERVERS_HEADING, { server_names: [...new Set(names)] });
  }

  forward(source: Setting, condition: string, names: string[]): void {
    if (names.length === 0) source.changed("these names are refused, to keep them from the default servers");
    const action = names.length > 0 ? `forward ${[...new Set(names)].join(" ")}` : "refuse";
    this.draft.append("rule", "Forwarding", { condition, action });
  }
}

/** Only a stamp can hold both an address to dial and a name to verify. */
export function stampOf(
  { scheme, port, path }: { scheme: keyof typeof STAMP_KINDS; port: number; path: string },
  ip: string,
  name: string,
): string {
  const noHashes = "";
  const fields = [formatEndpoint({ host: ip, port }), noHashes, name, ...(scheme === "https" ? [path] : [])];
  const bytes = fields.flatMap((field) => [Buffer.byteLength(field), ...Buffer.from(field)]);
  return `sdns://${Buffer.from([STAMP_KINDS[scheme], ...new Uint8Array(STAMP_CLAIMS_BYTES), ...bytes]).toString("base64url")}`;
}
