import { Packet } from "../../query/packet.ts";
import type { Protocol, Query } from "../../query/query.ts";
import { type Address, ADDRESS_WORDS } from "../../wire/address.ts";
import { HEADER_BYTES } from "../../wire/header.ts";
import { Labels } from "../../wire/labels.ts";
import { expandName, MAX_NAME_BYTES } from "../../wire/name.ts";
import type { Subject } from "./evaluate.ts";

/** The owner of a record in an answer, as if the same client had asked for it. One is reused for every record. */
export class RecordOwner implements Subject {
  readonly packet = new Packet(HEADER_BYTES + MAX_NAME_BYTES);
  type = 0;
  class = 0;
  client: Address = new Int32Array(ADDRESS_WORDS);
  group = 0;
  protocol: Protocol = "udp";
  readonly #name = this.packet.bytes.subarray(HEADER_BYTES);
  readonly #labels = new Labels();

  get labels(): Labels {
    return this.#labels.read(this.#name);
  }

  /** Takes the sound name at `start`. */
  read(query: Query, message: Uint8Array, start: number, type: number): this {
    expandName(message, start, this.#name);
    this.type = type;
    this.class = query.class;
    this.client = query.client;
    this.group = query.group;
    this.protocol = query.protocol;
    return this;
  }
}
