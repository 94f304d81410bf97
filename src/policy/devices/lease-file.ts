import { existsSync } from "node:fs";
import { versionOf } from "../../config/file-version.ts";
import { messageOf } from "../../system/errors.ts";
import { readBounded } from "../../system/files.ts";
import { type Lease, parseLeases } from "./leases.ts";

const MAX_FILE_BYTES = 32 * 1024 * 1024;
const MAX_LEASES = 50_000;
/** A server that rewrites its file in place has finished by then. */
const REWRITE_SECONDS = 0.5;
/** Kea's clean-up moves the leases to these files, oldest first, and begins the named one anew. */
const KEA_SUFFIXES = [".2", ".1", ".completed"];

/** Follows one lease file. While it cannot be read, the leases that it had last until they expire. */
export class LeaseFile {
  /** Those in force. It is another array whenever they may have changed. */
  leases: Lease[] = [];
  /** Why the last reading failed. */
  fault: string | undefined;
  #version = "";
  #read: Lease[] = [];
  /** When `leases` must be worked out again, though the file is the same. */
  #due = Infinity;

  constructor(readonly path: string) {}

  /** `now` is in Unix seconds. */
  refresh(now: number): void {
    const paths = [...KEA_SUFFIXES.map((suffix) => this.path + suffix).filter(existsSync), this.path];
    const version = paths.map(versionOf).join();
    if (version === this.#version) {
      if (now >= this.#due) this.#take(this.#read, now);
      return;
    }
    this.#version = version;
    try {
      const [before, read] = [this.#read, readLeases(paths, now)];
      [this.#read, this.fault] = [read, undefined];
      // The file may be half written, so a lease that it lacks stays until the next look.
      this.#take([...before, ...read], now);
      this.#due = Math.min(this.#due, now + REWRITE_SECONDS);
    } catch (error) {
      const message = messageOf(error);
      this.fault = message.includes(this.path) ? message : `${this.path}: ${message}`;
    }
  }

  #take(leases: Lease[], now: number): void {
    this.leases = inForce(leases, now);
    this.#due = this.leases.reduce((first, { expires }) => Math.min(first, expires), Infinity);
  }
}

function readLeases(paths: string[], now: number): Lease[] {
  const texts = paths.map((path) => new TextDecoder().decode(readBounded(path, MAX_FILE_BYTES)));
  // Only Kea uses those suffixes. Beside another server's file they are backups, and are ignored.
  const current = texts.some((text) => text.startsWith("address,")) ? texts : texts.slice(-1);
  const leases = inForce(current.flatMap(parseLeases), now);
  if (leases.length > MAX_LEASES) throw new Error(`it has ${leases.length} leases; the limit is ${MAX_LEASES}`);
  return leases;
}

function inForce(leases: Lease[], now: number): Lease[] {
  const latest = new Map(leases.map((lease) => [lease.address, lease]));
  return [...latest.values()].filter(({ expires }) => expires > now);
}
