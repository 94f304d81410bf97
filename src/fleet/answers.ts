import { EntryWord, keyOf, moveToSet } from "../cache/entry.ts";
import { oldRedisKeyPart } from "../cache/format-1.ts";
import { TtlPolicy } from "../cache/lifetime.ts";
import type { CacheStore } from "../cache/store.ts";
import type { Policy } from "../pipeline/stages.ts";
import type { QueryKey } from "../query/key.ts";
import type { Clock } from "../system/clock.ts";
import { Labels } from "../wire/labels.ts";
import { NameMap } from "../wire/name-map.ts";
import { type Name, nameToText } from "../wire/name.ts";
import { decodeAnswer, encodeAnswer, nameInAnswer } from "./answer-format.ts";
import type { RedisConnection } from "./connection.ts";

/** Counts the answers that Redis has yet to acknowledge. More are dropped. */
const MAX_PENDING_BYTES = 2 << 20;
const KEYS_PER_SCAN = 250;
/** Past this, the answers stay in Redis until they expire. */
const MAX_DOMAINS_TO_PURGE = 4096;

/** Derived from one plan. */
interface Settings {
  plan: Policy;
  /** Names the default upstream set. Instances share answers only if theirs are equal. */
  setId: string;
  ttls: TtlPolicy;
  excluded: NameMap<true>;
}

export interface AnswerParts {
  redis: RedisConnection;
  /** Also the start of each key. */
  channel: string;
  /** The start of each key of format 1. */
  oldChannel: string;
  plan: () => Policy;
  store: CacheStore;
  isFlushed: (name: Name, storedAt: number) => boolean;
  clock: Clock;
}

/** Fresh answers. A published message is a line with its `setId` and sender, and then a line for each answer. */
export class SharedAnswers {
  readonly #sender = crypto.randomUUID();
  readonly #labels = new Labels();
  #lastSettings: Settings | undefined;
  #pendingBytes = 0;
  /** The `setId` whose answers have been read since the connection was made. */
  #loadedSetId: string | undefined;
  readonly #firstSetId: string;
  /** Flushed domains whose answers are still in Redis, by their text. */
  readonly #toPurge = new Map<string, Name>();
  #purging = false;

  constructor(private readonly parts: AnswerParts) {
    this.#firstSetId = this.#settings.setId;
  }

  async share(entries: Int32Array[]): Promise<void> {
    const { redis, channel, clock } = this.parts;
    const { setId } = this.#settings;
    const batch: { key: string; text: string; seconds: number }[] = [];
    let bytes = 0;
    for (const entry of entries) {
      if (this.#pendingBytes + bytes >= MAX_PENDING_BYTES) break;
      const key = keyOf(entry);
      const seconds = entry[EntryWord.ExpiresAt] - clock.seconds();
      if (seconds <= 0 || !this.#isShared(key)) continue;
      const id = Bun.SHA256.hash(key.words.subarray(0, key.length), "base64url");
      const text = encodeAnswer(entry, clock);
      batch.push({ key: `${channel}:${setId}:${id}`, text, seconds });
      bytes += text.length;
    }
    if (batch.length === 0) return;
    const message = [`${setId} ${this.#sender}`, ...batch.map(({ text }) => text)].join("\n");
    this.#pendingBytes += bytes;
    await redis
      .run((client) => {
        const stored = batch.map(({ key, text, seconds }) => client.set(key, text, "EX", seconds));
        return Promise.all([...stored, client.publish(channel, message)]);
      })
      .finally(() => (this.#pendingBytes -= bytes));
  }

  receive(message: string): void {
    if (message.length > 2 * MAX_PENDING_BYTES) return;
    const [heading, ...answers] = message.split("\n");
    const [setId, sender] = heading.split(" ");
    if (setId === this.#settings.setId && sender !== this.#sender) for (const text of answers) this.#take(text);
  }

  /** Call it after an outage, in which answers may have been missed. */
  forgetLoaded(): void {
    this.#loadedSetId = undefined;
  }

  /** Reads what Redis holds, unless that has been done, and gives the number of answers that were new here. */
  async load(): Promise<number> {
    const { channel, oldChannel } = this.parts;
    const { setId, plan } = this.#settings;
    if (this.#loadedSetId === setId || !plan.config.cache) return 0;
    this.#loadedSetId = setId;
    let taken = 0;
    for await (const texts of this.#stored(`${channel}:${setId}`)) {
      if (this.#settings.setId !== setId) return taken;
      for (const text of texts) if (this.#take(text)) taken++;
    }
    // Format 1 holds no validated answers.
    if (setId !== this.#firstSetId || plan.routing.isValidated) return taken;
    const old = `${oldChannel}:${oldRedisKeyPart(plan.routing)}`;
    for await (const texts of this.#stored(old)) {
      if (!(await this.#claimFormat1(old, setId)) || this.#settings.setId !== setId) break;
      for (const text of texts) if (this.#take(text, plan.routing.defaultSet)) taken++;
    }
    return taken;
  }

  /** Marks a domain for the next `purge`. */
  markForPurge(domain: Name): void {
    if (this.#toPurge.size < MAX_DOMAINS_TO_PURGE) this.#toPurge.set(nameToText(domain), domain);
  }

  /** Deletes the answers for the marked domains from Redis, whatever their upstreams and format. */
  async purge(): Promise<void> {
    if (this.#purging || this.#toPurge.size === 0) return;
    const { redis, channel, oldChannel } = this.parts;
    const domains = [...this.#toPurge.values()];
    const toPurge = new NameMap(domains.map((domain) => [domain, true] as const));
    const isPurged = (text: string | null): boolean => {
      const name = nameInAnswer(text ?? "");
      return name !== undefined && toPurge.closest(this.#labels.read(name)) === true;
    };
    this.#toPurge.clear();
    this.#purging = true;
    try {
      for (const start of [channel, oldChannel]) {
        for await (const { keys, texts } of this.#scan(`${start}:*:*`)) {
          const gone = keys.filter((_, index) => isPurged(texts[index]));
          if (gone.length > 0) await redis.run((client) => client.del(...gone));
        }
      }
    } catch (error) {
      for (const domain of domains) this.markForPurge(domain);
      throw error;
    } finally {
      this.#purging = false;
    }
  }

  /** Up to `cache_size` of the answers whose keys have this prefix, in batches. */
  async *#stored(start: string): AsyncGenerator<string[]> {
    let read = 0;
    for await (const { texts } of this.#scan(`${start}:*`)) {
      yield texts.filter((text) => text !== null);
      read += texts.length;
      if (read >= this.#settings.plan.config.cache_size) return;
    }
  }

  async *#scan(pattern: string): AsyncGenerator<{ keys: string[]; texts: (string | null)[] }> {
    const { redis } = this.parts;
    let cursor = "0";
    do {
      const [next, keys] = await redis.run((client) => client.scan(cursor, "MATCH", pattern, "COUNT", KEYS_PER_SCAN));
      if (keys.length > 0) yield { keys, texts: await redis.run((client) => client.mget(...keys)) };
      cursor = next;
    } while (cursor !== "0");
  }

  /** Format 1 knew servers by name alone. Its answers belong to the first upstream set that claims them. */
  async #claimFormat1(old: string, setId: string): Promise<boolean> {
    const key = `${old}-heir`;
    const [, owner] = await this.parts.redis.run((client) => Promise.all([client.setnx(key, setId), client.get(key)]));
    return owner === setId;
  }

  /** `upstreamSet` is for an answer of format 1, which does not say. */
  #take(text: string, upstreamSet?: number): boolean {
    const { store, clock } = this.parts;
    const entry = decodeAnswer(text, this.#settings.ttls, clock);
    if (entry === undefined) return false;
    if (upstreamSet !== undefined) moveToSet(entry, upstreamSet);
    const key = keyOf(entry);
    if (this.parts.isFlushed(key.name, entry[EntryWord.StoredAt])) return false;
    if (!this.#isShared(key) || store.expiryOf(key) >= entry[EntryWord.ExpiresAt]) return false;
    store.insert(entry, clock.seconds(), key);
    return true;
  }

  /** Forwarded names are not shared: the same private address may be another server at each site. */
  #isShared(key: QueryKey): boolean {
    const { plan, excluded } = this.#settings;
    return (
      plan.config.cache && key.upstreamSet === plan.routing.defaultSet && !excluded.closest(this.#labels.read(key.name))
    );
  }

  get #settings(): Settings {
    const plan = this.parts.plan();
    if (this.#lastSettings?.plan === plan) return this.#lastSettings;
    return (this.#lastSettings = {
      plan,
      setId: (plan.routing.defaultSet >>> 0).toString(16),
      ttls: new TtlPolicy(plan.config, this.parts.clock),
      excluded: new NameMap(plan.config.cache_exclude.map((name) => [name, true] as const)),
    });
  }
}
