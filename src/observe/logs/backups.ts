/** Rotated files, named `<stem>-YYYY-MM-DDTHH-MM-SS.mmm<ext>.gz` in UTC. */
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join, parse } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { LOG_FILE_MODE } from "../console.ts";
import type { LogRotation } from "./settings.ts";

export function backupPath(path: string, unixMs: number): string {
  const { dir, name, ext } = parse(path);
  return join(dir, `${name}-${new Date(unixMs).toISOString().slice(0, -1).replaceAll(":", "-")}${ext}`);
}

/** Deletes the backups that are too many or too old, and compresses the rest, even those that a crash left. */
export async function tidyBackups(path: string, { maxAgeMs, maxBackups }: LogRotation, nowMs: number): Promise<void> {
  const { dir, name, ext } = parse(path);
  const timestamp = String.raw`(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d\.\d{3})`;
  const pattern = new RegExp(`^(${RegExp.escape(name)}-${timestamp}${RegExp.escape(ext)})(?:\\.gz)?$`);
  const files = await readdir(dir);
  const backups = new Map<string, number>();
  for (const file of files.toSorted().toReversed()) {
    const [, plain, ...time] = pattern.exec(file) ?? [];
    if (plain !== undefined) backups.set(plain, Date.parse(`${time.join(":")}Z`));
  }
  const kept = [...backups].filter(([, madeMs]) => nowMs - madeMs <= maxAgeMs).slice(0, maxBackups);
  for (const [plain] of kept) backups.delete(plain);
  // Deleting comes first, since compressing needs room.
  for (const plain of backups.keys()) {
    await Promise.all([plain, `${plain}.gz`].map((file) => rm(join(dir, file), { force: true })));
  }
  for (const [plain] of kept) if (files.includes(plain)) await compress(join(dir, plain));
}

async function compress(path: string): Promise<void> {
  const packed = `${path}.gz`;
  try {
    await pipeline(createReadStream(path), createGzip(), createWriteStream(packed, { mode: LOG_FILE_MODE }));
  } catch (error) {
    // What did not fit would keep the disk full. Without the plain file, another process has packed it.
    if (existsSync(path)) await rm(packed, { force: true });
    throw error;
  }
  await rm(path);
}
