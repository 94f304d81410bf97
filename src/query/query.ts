import { type Address, ADDRESS_WORDS, type Network } from "../wire/address.ts";
import { readU16, readU32 } from "../wire/bytes.ts";
import {
  CLASSIC_UDP_BYTES,
  DNSSEC_OK,
  type EdnsOption,
  encodeQuery,
  findOption,
  locateOption,
  NO_OPTION,
  Opt,
  OptionCode,
  withOption,
  optionsAreSound,
} from "../wire/edns.ts";
import { Flag, flagsOf, Header, HEADER_BYTES, QUESTION_TAIL_BYTES } from "../wire/header.ts";
import { Labels } from "../wire/labels.ts";
import { MALFORMED, type Name, nameToText, ROOT, skipName } from "../wire/name.ts";
import { Field, skipFields, skipQuestion } from "../wire/records.ts";
import { stripTsig } from "../wire/tsig.ts";
import { RecordType } from "../wire/types.ts";
import { Answer } from "./answer.ts";
import { QueryKey, Trait } from "./key.ts";
import { copyWords, Packet, packetOf } from "./packet.ts";

export type Protocol = "udp" | "tcp" | "tls" | "https" | "quic";

/** Why a list blocked a query. */
export interface BlockReason {
  list: string;
  rule: string;
  /** The alias target or the address that matched, if it was not the query's own name. */
  via: string | undefined;
}

/** `optAt` of a query without EDNS. */
const NO_OPT = 0;
/** `tsigAt` of an unsigned query. */
const NO_TSIG = 0;
const NO_OPTIONS: readonly EdnsOption[] = [];

/**
 * One client's query. A listener reuses the same object for every packet, so that a cache hit allocates nothing:
 * it is valid until `resolve` returns, and whatever needs it for longer takes `keep()`.
 *
 * A new field goes in `#copy`, and in `#clear` if it belongs to one packet. test/query.test.ts fails until it does.
 */
export class Query {
  /** When it arrived, by `Clock.seconds()`. */
  now = 0;
  /** When it began to wait, by `performance.now()`. Only a kept query has waited. */
  keptAt = 0;
  /** From the DoH path or the TLS server name, in lower case. It selects a client group. */
  clientId: string | undefined = undefined;
  /** A buffer that the listener lends for an immediate reply. */
  lent: Answer | undefined = undefined;
  /** Whether its socket is getting more queries than this worker can answer. */
  duringFlood = false;

  // These belong to one packet. They have no initial values here, since `#clear` gives them theirs before each.
  flags!: number;
  type!: number;
  class!: number;
  /** The header's end, if the question could not be read. */
  questionEnd!: number;
  optAt!: number;
  tsigAt!: number;
  dnssecOk!: boolean;
  /** Whether it has no question, but is otherwise sound. */
  questionless!: boolean;
  /** Whether the client is outside `allowed_clients`. It gets answers from public zones, and nothing else. */
  outsider!: boolean;
  /** The client's group, as an index. */
  group!: number;
  /** Whether a rule has chosen its upstreams. The guards against special-use names and private answers then skip it. */
  forwarded!: boolean;
  /** Whether an allow rule has matched, which exempts it from the block lists. */
  allowed!: boolean;
  /** Whether a cloaking rule has matched. */
  cloaked!: boolean;
  /** The client subnet that goes upstream. */
  subnet!: Network | undefined;
  /** EDNS options for the reply. */
  replyOptions!: readonly EdnsOption[];

  /** How many queries lie between it and the client's own. */
  depth = 0;
  /** For `resolver explain`: a stage that affects the query says how. Call it as `query.trace?.(…)`. */
  trace: ((stage: string, detail: string) => void) | undefined = undefined;

  #kept: Query | undefined = undefined;
  /** The query on whose behalf this one is asked. */
  #parent: Query | undefined = undefined;
  #block: BlockReason | undefined = undefined;
  #labels: Labels | undefined = undefined;
  #labelsRead = false;

  constructor(
    readonly protocol: Protocol,
    public packet: Packet,
    readonly client: Address = new Int32Array(ADDRESS_WORDS),
    readonly key: QueryKey = new QueryKey(),
  ) {
    this.#clear();
  }

  /** A query of the resolver's own, for the answer that has this key. `subnet` takes the place of its scope. */
  static withKey(key: QueryKey, now: number, subnet?: Network): Query {
    const flags = key.has(Trait.CheckingDisabled) ? Flag.CheckingDisabled : 0;
    const wire = encodeQuery(key.question, flags, key.has(Trait.DnssecOk));
    const query = new Query("tcp", packetOf(wire));
    query.parse();
    query.#kept = query;
    query.keptAt = performance.now();
    query.key.upstreamSet = key.upstreamSet;
    query.subnet = subnet;
    if (subnet !== undefined) query.key.setSubnet(subnet, true);
    query.now = now;
    return query;
  }

  /** A query for another name or type, on this client's behalf and within this query's time. It needs no `keep()`. */
  about(name: Name, type: number): Query {
    const wire = encodeQuery({ name, type, class: this.class }, this.flags, this.dnssecOk);
    // The client's own subnet, or its wish for none, holds for whatever is asked on its behalf.
    const subnet = this.option(OptionCode.ClientSubnet);
    const asked = subnet === undefined ? wire : withOption(wire, OptionCode.ClientSubnet, subnet);
    const kept = this.keep();
    const query = this.#copy(packetOf(asked));
    query.parse();
    query.#kept = query;
    query.#parent = kept;
    query.keptAt = kept.keptAt;
    query.depth++;
    // `parse` has reset what the stages decided about the old name. These decisions hold for the new one too.
    query.group = this.group;
    query.allowed = this.allowed;
    // Its answer becomes part of the client's, and so narrows the scope that is echoed.
    query.replyOptions = this.replyOptions;
    return query;
  }

  /** A signed query as it was before signing. It owns its buffers, and must be parsed before use. */
  withoutTsig(): Query {
    return this.#copy(packetOf(stripTsig(this.packet.bytes, this.tsigAt)));
  }

  /** Whether it has a header, and is not itself a reply. */
  get isRequest(): boolean {
    return this.packet.length >= HEADER_BYTES && (flagsOf(this.packet.bytes) & Flag.Response) === 0;
  }

  get hasQuestion(): boolean {
    return this.questionEnd !== HEADER_BYTES;
  }

  get isSigned(): boolean {
    return this.tsigAt !== NO_TSIG;
  }

  get hasEdns(): boolean {
    return this.optAt !== NO_OPT;
  }

  get ednsVersion(): number {
    return this.hasEdns ? this.packet.bytes[this.optAt + Opt.Version] : 0;
  }

  /** The largest UDP reply that the client takes (RFC 6891 §6.2.3). */
  get udpSize(): number {
    return Math.max(CLASSIC_UDP_BYTES, this.hasEdns ? readU16(this.packet.bytes, this.optAt + Opt.UdpSize) : 0);
  }

  /** The data of one of the client's EDNS options. */
  option(code: OptionCode): Uint8Array | undefined {
    return this.hasEdns ? findOption(this.packet.bytes, this.optAt, code) : undefined;
  }

  /** Where that option starts, or `NO_OPTION`. Those of an unknown EDNS version cannot be read. */
  optionAt(code: OptionCode): number {
    return this.hasEdns && this.ednsVersion === 0 ? locateOption(this.packet.bytes, this.optAt, code) : NO_OPTION;
  }

  addReplyOption(code: OptionCode, data: Uint8Array): void {
    this.replyOptions = [...this.replyOptions, { code, data }];
    if (this.#kept !== undefined) this.#kept.replyOptions = this.replyOptions;
  }

  /** For the logs. It is noted only if one of them shows it. */
  get block(): BlockReason | undefined {
    return (this.#kept ?? this).#block;
  }

  /** To the client's own query, a name that was asked on its behalf is an alias. */
  noteBlock(block: BlockReason): void {
    (this.#kept ?? this).#block = block;
    this.#parent?.noteBlock({ ...block, via: block.via ?? nameToText(this.packet.bytes, HEADER_BYTES) });
  }

  /** The name, ready for lookups by suffix, or the root if there is none. It is computed on first use. */
  get labels(): Labels {
    const labels = (this.#labels ??= new Labels());
    if (this.#labelsRead) return labels;
    if (this.hasQuestion) labels.read(this.packet.bytes, HEADER_BYTES);
    else labels.read(ROOT, 0);
    this.#labelsRead = true;
    return labels;
  }

  /** Forgets the last packet and reads this one. If it is malformed, returns false and keeps the fields read so far. */
  parse(): boolean {
    const { bytes, length } = this.packet;
    this.#clear();
    this.key.clear();
    if (!this.isRequest) return false;
    this.flags = flagsOf(bytes);

    const questionEnd = skipQuestion(bytes, length);
    if (questionEnd === MALFORMED) {
      this.questionless = readU16(bytes, Header.Questions) === 0 && this.#readRecords();
      return false;
    }
    const nameEnd = questionEnd - QUESTION_TAIL_BYTES;
    this.questionEnd = questionEnd;
    this.type = readU16(bytes, nameEnd + Field.Type);
    this.class = readU16(bytes, nameEnd + Field.Class);
    if (!this.#readRecords()) return false;

    const traits =
      (this.dnssecOk ? Trait.DnssecOk : 0) | (this.flags & Flag.CheckingDisabled ? Trait.CheckingDisabled : 0);
    this.key.set(this.packet, nameEnd - HEADER_BYTES, readU32(bytes, nameEnd) | 0, traits);
    return true;
  }

  /** The only place where fields are reset. */
  #clear(): void {
    this.flags = this.type = this.class = this.group = 0;
    this.questionEnd = HEADER_BYTES;
    this.optAt = NO_OPT;
    this.tsigAt = NO_TSIG;
    this.dnssecOk = this.questionless = this.outsider = this.forwarded = this.allowed = this.#labelsRead = false;
    this.cloaked = false;
    this.subnet = this.#kept = this.#block = undefined;
    this.replyOptions = NO_OPTIONS;
  }

  #readRecords(): boolean {
    const { bytes, length } = this.packet;
    const additionals = readU16(bytes, Header.Additionals);
    let at = this.questionEnd;
    for (
      let left = readU16(bytes, Header.Answers) + readU16(bytes, Header.Authorities) + additionals;
      left > 0;
      left--
    ) {
      const fieldsAt = skipName(bytes, at, length);
      const end = skipFields(bytes, fieldsAt, length);
      if (end === MALFORMED) return false;
      const type = readU16(bytes, fieldsAt + Field.Type);
      if (type === RecordType.OPT) {
        // RFC 6891 §6.1.1: one OPT record, owned by the root, among the additionals.
        if (this.hasEdns || bytes[at] !== 0 || left > additionals) return false;
        this.optAt = at;
        this.dnssecOk = (readU16(bytes, at + Opt.Flags) & DNSSEC_OK) !== 0;
        if (this.ednsVersion === 0 && !optionsAreSound(bytes, at + Opt.Options, end)) return false;
      } else if (type === RecordType.TSIG) {
        // RFC 8945 §5.2: one TSIG record, as the last of the additionals.
        if (left !== 1 || additionals === 0 || end !== length) return false;
        this.tsigAt = at;
      }
      at = end;
    }
    // What follows the last record is ignored, since some devices send their whole buffer.
    return true;
  }

  /** A buffer for a reply of this size: the listener's, if it is on loan and large enough. */
  replyBuffer(bytes: number): Answer {
    return this.lent !== undefined && bytes <= this.lent.bytes.length ? this.lent : new Answer(bytes);
  }

  /** A copy that outlives the listener's buffers. Every stage that asks gets the same one. */
  keep(): Query {
    return (this.#kept ??= this.#keptCopy());
  }

  #keptCopy(): Query {
    const packet = new Packet(this.packet.length);
    packet.length = this.packet.length;
    packet.copyFrom(this.packet, 0, packet.length);
    const copy = this.#copy(packet, this.key.copy());
    copy.keptAt = performance.now();
    return (copy.#kept = copy);
  }

  /** The only place where fields are copied. It leaves out `lent`, `duringFlood` and `keptAt`, which do not carry over. */
  #copy(packet: Packet, key?: QueryKey): Query {
    const copy = new Query(this.protocol, packet, undefined, key);
    copyWords(this.client, 0, copy.client, 0, ADDRESS_WORDS);
    copy.now = this.now;
    copy.flags = this.flags;
    copy.type = this.type;
    copy.class = this.class;
    copy.questionEnd = this.questionEnd;
    copy.optAt = this.optAt;
    copy.tsigAt = this.tsigAt;
    copy.questionless = this.questionless;
    copy.dnssecOk = this.dnssecOk;
    copy.outsider = this.outsider;
    copy.clientId = this.clientId;
    copy.group = this.group;
    copy.forwarded = this.forwarded;
    copy.allowed = this.allowed;
    copy.cloaked = this.cloaked;
    copy.#block = this.#block;
    copy.subnet = this.subnet;
    copy.replyOptions = this.replyOptions;
    copy.depth = this.depth;
    copy.trace = this.trace;
    return copy;
  }
}
