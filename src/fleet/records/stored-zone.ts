/** A zone's replica in Redis: a hash of its fields that changes only by compare-and-set, and a journal of the changes. */
import * as v from "valibot";
import type { RedisConnection } from "../connection.ts";
import type { Fields } from "./format-2.ts";

/** The newest change is kept whatever its size. */
const MAX_JOURNAL_BYTES = 1 << 20;
const FIELDS_PER_SCAN = 500;
const OWN_FIELDS = ["head", "journal-bytes"];

/** Names a state of the hash: the number of changes so far, a space, and the checksum. */
export type Head = string;
const NO_HEAD: Head = "";

export const headAfter = (head: Head, checksum: bigint): Head => `${countIn(head) + 1} ${checksum.toString(16)}`;
export const hasChecksum = (head: Head, checksum: bigint): boolean =>
  head === NO_HEAD ? checksum === 0n : head === `${countIn(head)} ${checksum.toString(16)}`;
const countIn = (head: Head): number => Number(/^\d{1,15}/.exec(head)?.[0] ?? 0);

const READ_JOURNAL = `
  local head = redis.call('HGET', KEYS[1], 'head') or ''
  local behind = tonumber(string.match(head, '^%d+') or 0) - tonumber(ARGV[1])
  if behind <= 0 or behind > redis.call('LLEN', KEYS[2]) then return {head, {}} end
  return {head, redis.call('LRANGE', KEYS[2], -behind, -1)}`;

// A full Redis refuses a script only at its first write, and only if that is one that takes memory.
const COMPARE_AND_SET = `
  if (redis.call('HGET', KEYS[1], 'head') or '') ~= ARGV[1] then return 0 end
  redis.call('HSET', KEYS[1], 'head', ARGV[2])
  for _, field in ipairs(cjson.decode(ARGV[3])) do
    if field[2] == '' then redis.call('HDEL', KEYS[1], field[1])
    else redis.call('HSET', KEYS[1], field[1], field[2]) end
  end
  local bytes = 0
  if ARGV[4] == 'journal' then
    local length = redis.call('RPUSH', KEYS[2], ARGV[3])
    bytes = #ARGV[3] + (length > 1 and tonumber(redis.call('HGET', KEYS[1], 'journal-bytes') or 0) or 0)
    while bytes > ${MAX_JOURNAL_BYTES} and length > 1 do
      bytes, length = bytes - #redis.call('LPOP', KEYS[2]), length - 1
    end
  else redis.call('DEL', KEYS[2]) end
  redis.call('HSET', KEYS[1], 'journal-bytes', bytes)
  redis.call('PUBLISH', ARGV[5], KEYS[1])
  return 1`;

const COMPARE_AND_DELETE = `
  if (redis.call('HGET', KEYS[1], 'head') or '') == ARGV[1] then redis.call('DEL', KEYS[1], KEYS[2]) end`;

/** A head and its entries, or a cursor and its fields. */
const LIST_REPLY = v.tuple([v.string(), v.array(v.string())]);
const ENTRY = v.pipe(v.string(), v.parseJson(), v.array(v.strictTuple([v.string(), v.string()])));

export interface StoredFields {
  head: Head;
  fields: Fields;
}

export class StoredZone {
  /** Each change is announced on `channel`. */
  constructor(
    private readonly redis: RedisConnection,
    readonly key: string,
    private readonly journalKey: string,
    private readonly channel: string,
  ) {}

  async head(): Promise<Head> {
    return (await this.redis.run((client) => client.hget(this.key, "head"))) ?? NO_HEAD;
  }

  /** What the journal has after `head`. Only the checksum can tell whether that is all, and of the same history. */
  async changesSince(head: Head): Promise<StoredFields> {
    const [latest, entries] = v.parse(LIST_REPLY, await this.#run(READ_JOURNAL, `${countIn(head)}`));
    return { head: latest, fields: entries.flatMap((entry) => v.parse(v.fallback(ENTRY, []), entry)) };
  }

  /** Every field, read in pieces so as not to hold up Redis. Gives none if changes meanwhile were missed. */
  async readAll(): Promise<StoredFields | undefined> {
    const before = await this.head();
    const fields: Fields = [];
    let cursor = "0";
    do {
      const scan = [this.key, cursor, "COUNT", `${FIELDS_PER_SCAN}`];
      const [next, words] = v.parse(LIST_REPLY, await this.redis.run((client) => client.send("HSCAN", scan)));
      for (let at = 0; at < words.length; at += 2)
        if (!OWN_FIELDS.includes(words[at])) fields.push([words[at], words[at + 1]]);
      cursor = next;
    } while (cursor !== "0");
    const since = await this.changesSince(before);
    if (since.head !== before && since.fields.length === 0) return undefined;
    return { head: since.head, fields: fields.concat(since.fields) };
  }

  /** Gives false if another instance got in first. Without `journal`, the others have to read the whole zone. */
  async write(expected: Head, { head, fields }: StoredFields, { journal }: { journal: boolean }): Promise<boolean> {
    const mode = journal ? "journal" : "no journal";
    return (await this.#run(COMPARE_AND_SET, expected, head, JSON.stringify(fields), mode, this.channel)) === 1;
  }

  async discardDamaged(expected: Head): Promise<void> {
    await this.#run(COMPARE_AND_DELETE, expected);
    this.redis.log.warn(`replacing ${this.key} in Redis: it is damaged`);
  }

  #run(script: string, ...words: string[]): Promise<unknown> {
    return this.redis.run((client) => client.send("EVAL", [script, "2", this.key, this.journalKey, ...words]));
  }
}
