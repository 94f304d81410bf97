/** The log thread's work: it empties the rings, makes lines of the records, and hands them to the files. */
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { formatAddress } from "../../wire/address.ts";
import { type FileParts, LogFile } from "./file.ts";
import { clientFormatter, type ShowClient } from "./ipcrypt.ts";
import { type Line, matchLine, nxLine, queryLine } from "./lines.ts";
import { DroppedLines, type LogMemory } from "./memory.ts";
import { type LogEntry, LogBit, readEntry } from "./record.ts";
import { LogRing } from "./ring.ts";
import type { Destination, DeviceLabels, LogSettings } from "./settings.ts";

const POLL_MS = 50;
const SETTLE_MS = 2000;

export class LogWriter {
  devices: DeviceLabels = new Map();
  readonly #rings: LogRing[];
  readonly #parts: FileParts;
  #settings: LogSettings | undefined;
  #showClient: ShowClient = formatAddress;
  #files = new Map<string, LogFile>();
  #poll: Timer | undefined;
  #reported: number;

  constructor(memory: LogMemory, clock: Clock, warn: (message: string) => void) {
    this.#rings = memory.rings.map((ring) => new LogRing(ring));
    this.#parts = { clock, warn, dropped: new DroppedLines(memory) };
    this.#reported = this.#parts.dropped.total;
  }

  /** Workers may have gone on recording for a moment after an earlier thread had stopped. */
  discardLeftovers(): void {
    for (const ring of this.#rings) ring.discard();
  }

  /** Changes to these logs, or to none. If a file cannot be opened it throws, and the old ones carry on. */
  async configure(settings: LogSettings | undefined): Promise<void> {
    clearInterval(this.#poll);
    try {
      // Until there are files, records wait in the rings.
      if (this.#settings !== undefined) this.#drain();
      // A stream that stays open has no need to catch up first.
      const paths = pathsOf(settings);
      const leaving = [...this.#files].filter(([path, file]) => !(file.isStream && paths.has(path)));
      await Promise.race([Promise.all(leaving.map(([, file]) => file.settle())), Bun.sleep(SETTLE_MS)]);
      const showClient = settings ? await clientFormatter(settings.encryption) : formatAddress;
      this.#files = settings ? await this.#open(settings) : new Map<string, LogFile>();
      this.#settings = settings;
      this.#showClient = showClient;
      for (const file of this.#files.values()) file.tidy();
      await Promise.race([Promise.all(leaving.map(([, file]) => file.close())), Bun.sleep(POLL_MS)]);
    } finally {
      if (this.#settings !== undefined) this.#poll = setInterval(() => this.#drain(), POLL_MS);
    }
  }

  async #open(settings: LogSettings): Promise<Map<string, LogFile>> {
    const files = new Map<string, LogFile>();
    for (const path of pathsOf(settings)) {
      const current = this.#files.get(path);
      const file = current?.isStream ? current : new LogFile(path, settings.rotation, this.#parts);
      files.set(path, file);
      try {
        if (file !== current) await file.open();
      } catch (error) {
        for (const [name, opened] of files) if (opened !== this.#files.get(name)) void opened.close();
        const advice = "check the path, and that the resolver's user may write there";
        throw new Error(`cannot open the log ${path}: ${messageOf(error)}; ${advice}`, { cause: error });
      }
    }
    return files;
  }

  #drain(): void {
    for (const ring of this.#rings) ring.drain((at) => this.#addLines(readEntry(ring, at)));
    for (const file of this.#files.values()) void file.flush();
    const { dropped, warn } = this.#parts;
    if (dropped.total > this.#reported) warn("log lines are being dropped: they come faster than they can be written");
    this.#reported = dropped.total;
  }

  #addLines(entry: LogEntry): number {
    if (entry.logs & LogBit.Queries) this.#add(this.#settings?.queries, queryLine, entry);
    if (entry.logs & LogBit.Nx) this.#add(this.#settings?.nx, nxLine, entry);
    if (entry.logs & LogBit.List) this.#add(this.#settings?.lists.get(entry.texts[0]), matchLine, entry);
    return entry.end;
  }

  #add(to: Destination | undefined, line: Line, entry: LogEntry): void {
    if (to === undefined) return;
    const client = this.#showClient(entry.client);
    const device = this.#settings?.encryption.algorithm === "none" ? this.devices.get(client) : undefined;
    this.#files.get(to.path)?.add(line(to.format, entry, client, device));
  }
}

function pathsOf(settings: LogSettings | undefined): Set<string> {
  const destinations = settings ? [settings.queries, settings.nx, ...settings.lists.values()] : [];
  return new Set(destinations.flatMap((destination) => destination?.path ?? []));
}
