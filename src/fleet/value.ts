/** A value in Redis that changes only by compare-and-set: a hash of `digest` and `text`. */
import * as v from "valibot";
import type { RedisConnection } from "./connection.ts";
import { CONFLICT, retryOnConflict } from "./retry.ts";

const ABSENT = "";

const COMPARE_AND_SET = `
  if (redis.call('HGET', KEYS[1], 'digest') or '') ~= ARGV[1] then return 0 end
  redis.call('HSET', KEYS[1], 'digest', ARGV[2], 'text', ARGV[3])
  redis.call('PUBLISH', ARGV[4], KEYS[1])
  return 1`;

const COMPARE_AND_DELETE = `if redis.call('HGET', KEYS[1], 'digest') == ARGV[1] then redis.call('DEL', KEYS[1]) end`;

const digestOf = (text: string | undefined): string => (text === undefined ? ABSENT : Bun.SHA256.hash(text, "hex"));

export class RedisValue {
  /** Each change is announced on `channel`. */
  constructor(
    readonly redis: RedisConnection,
    readonly key: string,
    private readonly channel: string,
  ) {}

  /** Cheap, whatever the size of the value. */
  async holds(text: string | undefined): Promise<boolean> {
    return ((await this.digest()) ?? ABSENT) === digestOf(text);
  }

  /** Stores the `text` that `revise` gives. If another instance gets in first, `revise` is asked again. */
  change<Revision extends { text: string | undefined }>(
    revise: (stored: string | undefined) => Revision,
  ): Promise<Revision> {
    const { redis, key, channel } = this;
    return retryOnConflict(key, async () => {
      const [digest, stored] = await redis.run((client) => client.hmget(key, ["digest", "text"]));
      const revision = revise(stored ?? undefined);
      const { text } = revision;
      if (text === undefined || (text === stored && digest === digestOf(text))) return revision;
      const script = [COMPARE_AND_SET, "1", key, digest ?? ABSENT, digestOf(text), text, channel];
      return (await redis.run((client) => client.send("EVAL", script))) === 1 ? revision : CONFLICT;
    });
  }

  /** A damaged text counts as none, and the caller is to replace it. */
  parse<Output>(schema: v.GenericSchema<string, Output>, stored: string | undefined): Output | undefined {
    try {
      if (stored !== undefined) return v.parse(schema, stored);
    } catch {
      this.redis.log.warn(`replacing ${this.key} in Redis: it is damaged`);
    }
    return undefined;
  }

  /** None if there is no value. */
  async digest(): Promise<string | undefined> {
    return (await this.redis.run((client) => client.hget(this.key, "digest"))) ?? undefined;
  }

  /** Does nothing if the value has changed. */
  async remove(digest: string): Promise<void> {
    await this.redis.run((client) => client.send("EVAL", [COMPARE_AND_DELETE, "1", this.key, digest]));
  }
}
