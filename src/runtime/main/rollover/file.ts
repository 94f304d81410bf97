/** `trust-anchors.json` in `state_dir`: the keys that have been learned or revoked. */
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import type { TrustPoint } from "../../../dnssec/rollover.ts";
import type { Log } from "../../../observe/log.ts";
import { replaceFile } from "../../../system/atomic-file.ts";
import type { Clock } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import { readBounded } from "../../../system/files.ts";
import { type DnsKey, readKey } from "../../../wire/dnssec.ts";

const FILE_NAME = "trust-anchors.json";
const VERSION = 1;
const MAX_FILE_BYTES = 16 << 20;

const whole = v.pipe(v.number(), v.integer(), v.minValue(0));
const storedKey = v.pipe(
  v.object({ dnskey: v.string() }),
  v.transform(({ dnskey }) => decodeKey(dnskey)),
);
const storedDigest = v.pipe(
  v.string(),
  v.transform((hex) => Uint8Array.fromHex(hex)),
);
const storedPoint = v.object({
  stated: v.array(v.object({ keyTag: whole, algorithm: whole, digestType: whole, digest: storedDigest })),
  pending: v.array(v.object({ key: storedKey, secondsLeft: whole, vouchers: v.array(storedKey) })),
  trusted: v.array(storedKey),
  revoked: v.array(storedKey),
});
const storedFile = v.object({ version: v.literal(VERSION), zones: v.record(v.string(), storedPoint) });
const laterFile = v.object({ version: v.pipe(v.number(), v.gtValue(VERSION)) });

class LaterVersion extends Error {}

/** By the zone's absolute name. */
export type TrustPoints = Map<string, TrustPoint>;

/** A hold-down is stored as the time that it has left, so it stands still while no resolver runs. */
export class TrustPointFile {
  readonly #path: string;
  #isWritable = true;

  constructor(
    directory: string,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    this.#path = join(directory, FILE_NAME);
  }

  /** A file that cannot be used is never written over. */
  read(): TrustPoints {
    try {
      if (existsSync(this.#path)) return this.#decodeOrSetAside(readBounded(this.#path, MAX_FILE_BYTES));
    } catch (error) {
      this.#isWritable = false;
      this.log.error(`cannot use ${this.#path}: ${messageOf(error)}; what is learned about keys will not be saved`);
    }
    return new Map();
  }

  write(points: TrustPoints): void {
    if (!this.#isWritable || points.size === 0) return;
    const now = this.clock.seconds();
    const zones = Object.fromEntries([...points].map(([zone, point]) => [zone, encodePoint(point, now)]));
    try {
      replaceFile(this.#path, `${JSON.stringify({ version: VERSION, zones }, undefined, 2)}\n`);
    } catch (error) {
      this.log.error(`could not save ${this.#path}: ${messageOf(error)}`);
    }
  }

  #decodeOrSetAside(bytes: Uint8Array): TrustPoints {
    try {
      return decodePoints(bytes, this.clock.seconds());
    } catch (error) {
      if (error instanceof LaterVersion) throw error;
      renameSync(this.#path, `${this.#path}.damaged`);
      this.log.error(`${this.#path} is damaged, and was renamed to end in .damaged; starting from the stated anchors`);
      return new Map();
    }
  }
}

/** For a command beside the server. It changes nothing, and gives none if it cannot read the file. */
export function savedPoints(directory: string): TrustPoints {
  try {
    return decodePoints(readBounded(join(directory, FILE_NAME), MAX_FILE_BYTES), 0);
  } catch {
    return new Map();
  }
}

function decodePoints(bytes: Uint8Array, now: number): TrustPoints {
  const document: unknown = JSON.parse(new TextDecoder().decode(bytes));
  if (v.is(laterFile, document)) throw new LaterVersion("a later release wrote it");
  const points: TrustPoints = new Map();
  for (const [zone, point] of Object.entries(v.parse(storedFile, document).zones)) {
    const pending = point.pending.map(({ secondsLeft, ...rest }) => ({ ...rest, dueAt: now + secondsLeft }));
    points.set(zone, { ...point, pending });
  }
  return points;
}

function encodePoint({ stated, pending, trusted, revoked }: TrustPoint, now: number): object {
  return {
    stated: stated.map((signer) => ({ ...signer, digest: signer.digest.toHex() })),
    pending: pending.map(({ key, dueAt, vouchers }) => ({
      key: encodeKey(key),
      secondsLeft: Math.max(0, dueAt - now),
      vouchers: vouchers.map(encodeKey),
    })),
    trusted: trusted.map(encodeKey),
    revoked: revoked.map(encodeKey),
  };
}

function decodeKey(base64: string): DnsKey {
  const key = readKey(Uint8Array.fromBase64(base64));
  if (key === undefined) throw new Error("a key is malformed");
  return key;
}

/** The tag is only for whoever reads the file. */
function encodeKey({ tag, data }: DnsKey): object {
  return { tag, dnskey: data.toBase64() };
}
