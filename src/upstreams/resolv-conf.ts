import { isIP } from "node:net";
import type { Log } from "../observe/log.ts";
import type { Asker, Upstreams } from "../query/resolver.ts";
import { messageOf } from "../system/errors.ts";
import { readBounded } from "../system/files.ts";
import { type Endpoint, parseEndpoint } from "../wire/address.ts";
import { DNS_PORT } from "../wire/ports.ts";
import type { Pool } from "./pool/pool.ts";
import { plainServer, type Server } from "./server.ts";

const MAX_NAMESERVERS = 8;
const MAX_FILE_BYTES = 1 << 20;

/** The servers of a resolv.conf, which DHCP and VPN clients rewrite. It is read again at most once a second. */
export class ResolvConfPool implements Upstreams {
  #readAt = 0;
  #text = "";
  #pool: Pool;

  constructor(
    private readonly file: string,
    private readonly poolOf: (servers: Server[]) => Pool,
    private readonly log: Log,
  ) {
    this.#pool = poolOf([]);
  }

  ask(asker: Asker, deadline: number): void {
    if (asker.query.now !== this.#readAt) this.#read();
    this.#readAt = asker.query.now;
    this.#pool.ask(asker, deadline);
  }

  #read(): void {
    let text = "";
    try {
      text = new TextDecoder().decode(readBounded(this.file, MAX_FILE_BYTES));
    } catch (error) {
      this.log.warn(`$RESOLVCONF: ${messageOf(error)}`);
    }
    if (text === this.#text) return;
    this.#text = text;
    this.#pool = this.poolOf(nameserversIn(text).map((endpoint) => plainServer({ protocol: "udp", endpoint })));
  }
}

function nameserversIn(text: string): Endpoint[] {
  return [...text.matchAll(/^\s*nameserver\s+([^\s#;]+)/gim)]
    .flatMap(([, address]) => parseEndpoint(address, DNS_PORT) ?? [])
    .filter(({ host }) => isIP(host) !== 0)
    .slice(0, MAX_NAMESERVERS);
}
