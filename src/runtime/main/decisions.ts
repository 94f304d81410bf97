/** What the operator has decided while the resolver ran: pauses and overrides, kept in `blocking.json`. */
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import type { Log } from "../../observe/log.ts";
import { type Override, OVERRIDE_RECORDS, type OverrideRecord, Overrides } from "../../policy/blocking/overrides.ts";
import { PAUSE_RECORD, type PauseRecord, Pauses } from "../../policy/blocking/pauses.ts";
import { AtomicFile } from "../../system/atomic-file.ts";
import type { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { readBounded } from "../../system/files.ts";
import type { Inheritance } from "./inherit.ts";
import { DECISIONS_FILE, PRIVATE_FILE } from "./state.ts";

const FORMAT = 1;
const MAX_FILE_BYTES = 16 << 20;

interface Stored {
  pauses: PauseRecord;
  overrides: OverrideRecord[];
}

const STORED = v.pipe(
  v.string(),
  v.parseJson(undefined, "it is not JSON"),
  v.object({
    format: v.literal(FORMAT, ({ received }) => `it has format ${received}, and this release reads ${FORMAT}`),
    pauses: PAUSE_RECORD,
    overrides: OVERRIDE_RECORDS,
  }),
);
const NOTHING: Stored = { pauses: { at: 0, pauses: [] }, overrides: [] };

/** What is in force now. */
export interface Decisions {
  /** The groups whose blocking is paused. */
  paused: string[];
  overrides: Override[];
}

export class DecisionStore {
  readonly pauses: Pauses;
  readonly overrides: Overrides;
  readonly #path: string | undefined;
  #written: string | undefined;
  #restoring = true;

  /** `publish` resolves once every worker has them. */
  constructor(
    directory: string | undefined,
    inheritance: Pick<Inheritance, "pauses" | "decisions" | "predecessor">,
    publish: (decisions: Decisions) => Promise<void>,
    clock: Clock,
    private readonly log: Log,
  ) {
    const changed = async (): Promise<void> => {
      if (this.#restoring) return;
      this.save();
      await publish(this.current);
    };
    this.#path = directory === undefined ? undefined : join(directory, DECISIONS_FILE);
    this.pauses = new Pauses(clock, changed);
    this.overrides = new Overrides(clock, changed);
    const saved = this.#read();
    this.#written = encode(saved);
    const inherited = inheritance.predecessor === undefined ? saved : inheritedFrom(inheritance);
    void this.pauses.adopt(inherited.pauses);
    void this.overrides.merge([...saved.overrides, ...inherited.overrides]);
    this.#restoring = false;
  }

  get current(): Decisions {
    return { paused: this.pauses.groups, overrides: this.overrides.current };
  }

  /** All that a successor or the next start needs. */
  get text(): string {
    return encode({ pauses: this.pauses.record, overrides: this.overrides.records });
  }

  /** Whether a restart would find them as they are. */
  get isSaved(): boolean {
    return this.#path !== undefined && this.#written === this.text;
  }

  /** Call it once a second. */
  expire(): void {
    this.pauses.expire();
    this.overrides.expire();
  }

  /** A full disk must not keep the operator from allowing a name, so a failure is only reported. */
  save(): void {
    const { text } = this;
    if (this.#path === undefined || text === this.#written) return;
    try {
      using draft = new AtomicFile(this.#path, PRIVATE_FILE);
      draft.write(text);
      draft.commit();
      this.#written = text;
    } catch (error) {
      this.log.warn(`could not save the pauses and overrides: ${messageOf(error)}`);
    }
  }

  /** A file that cannot be read is put aside, since the next change would overwrite it. */
  #read(): Stored {
    const path = this.#path;
    if (path === undefined) return NOTHING;
    try {
      return readStored(path);
    } catch (error) {
      this.log.warn(`ignoring ${path}, and moving it to ${DECISIONS_FILE}.unread: ${messageOf(error)}`);
    }
    try {
      renameSync(path, `${path}.unread`);
    } catch (error) {
      this.log.warn(`could not move ${path}: ${messageOf(error)}`);
    }
    return NOTHING;
  }
}

/** What a resolver that started now would take from `state_dir`. It changes nothing there. */
export function savedDecisions(directory: string, clock: Clock): Decisions {
  const saved = readStored(join(directory, DECISIONS_FILE));
  const pauses = new Pauses(clock, async () => {});
  const overrides = new Overrides(clock, async () => {});
  void pauses.adopt(saved.pauses);
  void overrides.merge(saved.overrides);
  return { paused: pauses.groups, overrides: overrides.current };
}

/** An earlier release hands over its pauses alone, with no time of change. */
function inheritedFrom({ pauses, decisions }: Pick<Inheritance, "pauses" | "decisions">): Stored {
  return decisions === undefined ? { pauses: { at: 0, pauses }, overrides: [] } : v.parse(STORED, decisions);
}

function readStored(path: string): Stored {
  return existsSync(path) ? v.parse(STORED, new TextDecoder().decode(readBounded(path, MAX_FILE_BYTES))) : NOTHING;
}

function encode({ pauses, overrides }: Stored): string {
  return `${JSON.stringify({ format: FORMAT, pauses, overrides })}\n`;
}
