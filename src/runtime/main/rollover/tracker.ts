/** Keeps the trust anchors up to date (RFC 5011). It runs in the main thread, the only writer of their file. */
import type { Anchor } from "../../../dnssec/anchors.ts";
import { Budget } from "../../../dnssec/budget.ts";
import { SignatureDates } from "../../../dnssec/dates.ts";
import {
  includes,
  MIN_REFRESH_SECONDS,
  observe,
  pointFor,
  signersOf,
  type TrustPoint,
} from "../../../dnssec/rollover.ts";
import type { Log } from "../../../observe/log.ts";
import type { Clock } from "../../../system/clock.ts";
import { messageOf } from "../../../system/errors.ts";
import { decodeMessage } from "../../../wire/message.ts";
import type { Name } from "../../../wire/name.ts";
import { absolute } from "../../../wire/text/words.ts";
import type { KeyReply } from "../../worker/fetch-keys.ts";
import type { Plan } from "../plan/plan.ts";
import { TrustPointFile, type TrustPoints } from "./file.ts";
import { withLearned } from "./replan.ts";

/** How many servers are asked for a key set that a trusted key has signed. */
const MAX_SERVERS = 3;
const DAY_SECONDS = 86_400;

export interface AnchorTrackerParts {
  /** As it was loaded, with the anchors that are stated. */
  plan(): Plan;
  fetchKeys(zone: Name, avoid: string[]): Promise<KeyReply | undefined>;
  /** Gives the workers `applyTo(plan())`. */
  publish(): Promise<void>;
  clock: Clock;
  log: Log;
}

export class AnchorTracker {
  readonly #file: TrustPointFile;
  readonly #points: TrustPoints;
  readonly #dates: SignatureDates;
  /** When each zone is next asked, by `Clock.seconds()`. */
  readonly #refreshAt = new Map<string, number>();
  #isPublished = true;
  #isRefreshing = false;
  #isSuspended = false;

  constructor(
    directory: string,
    private readonly parts: AnchorTrackerParts,
  ) {
    const { clock, log } = parts;
    this.#file = new TrustPointFile(directory, clock, log);
    this.#points = this.#file.read();
    // Dates are checked even if the clock seems unset, or a replayed old key set could change the anchors.
    this.#dates = new SignatureDates(SignatureDates.allocate(), clock, log);
    this.#dates.trustClock();
  }

  applyTo(plan: Plan): Plan {
    const current = withLearned(plan, this.#points);
    for (const { name } of plan.anchors) {
      if (current.anchors.some((anchor) => anchor.name === name)) continue;
      this.parts.log.error(
        `every trusted key of '${absolute(name)}' is revoked, so it is no longer a trust anchor, and names below it ` +
          "may go unvalidated; put its current key in dnssec.trust_anchor_file",
      );
    }
    return current;
  }

  /** Call it once a second. */
  maintain(): void {
    if (this.#isRefreshing || this.#isSuspended) return;
    const now = this.parts.clock.seconds();
    const due = this.parts
      .plan()
      .anchors.find(({ name, signers }) => signers.length > 0 && (this.#refreshAt.get(absolute(name)) ?? now) <= now);
    if (due === undefined) return;
    this.#isRefreshing = true;
    void this.#refresh(due)
      .catch((error: unknown) => this.#warn(due, messageOf(error)))
      .finally(() => (this.#isRefreshing = false));
  }

  /** Saves, and leaves the file to the next process. */
  suspend(): void {
    if (!this.#isSuspended && this.#points.values().some(({ pending }) => pending.length > 0))
      this.#file.write(this.#points);
    this.#isSuspended = true;
  }

  resume(): void {
    this.#isSuspended = false;
  }

  #pointFor(anchor: Anchor): TrustPoint {
    return pointFor(anchor, this.#points.get(absolute(anchor.name)));
  }

  async #refresh(anchor: Anchor): Promise<void> {
    const now = this.parts.clock.seconds();
    const zone = absolute(anchor.name);
    this.#refreshAt.set(zone, now + MIN_REFRESH_SECONDS);
    const asked: string[] = [];
    let refreshSeconds: number | undefined;
    while (refreshSeconds === undefined && asked.length < MAX_SERVERS) {
      const reply = await this.parts.fetchKeys(anchor.name, asked);
      // A reload may have stated another anchor meanwhile.
      if (this.#isSuspended || !this.parts.plan().anchors.includes(anchor)) return void this.#refreshAt.delete(zone);
      if (reply === undefined || asked.includes(reply.server)) break;
      asked.push(reply.server);
      refreshSeconds = this.#learn(anchor, reply);
      if (!this.#isPublished) await this.parts.publish();
      this.#isPublished = true;
    }
    if (refreshSeconds !== undefined) this.#refreshAt.set(zone, now + refreshSeconds);
    else
      this.#warn(anchor, asked.length === 0 ? "no server answered" : "no trusted key has a current signature on them");
  }

  /** Gives the time until the next refresh, if the reply was authentic. */
  #learn(anchor: Anchor, { message }: KeyReply): number | undefined {
    const { name } = anchor;
    const checks = { budget: new Budget(), dates: this.#dates, allowSha1: this.parts.plan().config.dnssec.allow_sha1 };
    const before = this.#pointFor(anchor);
    const now = this.parts.clock.seconds();
    const { point, refreshSeconds } = observe(name, before, decodeMessage(message, message.length), checks, now);
    if (refreshSeconds === undefined && Bun.deepEquals(point, before)) return undefined;
    this.#points.set(absolute(name), point);
    this.#file.write(this.#points);
    for (const change of changesBetween(before, point, now))
      this.parts.log.notice(`trust anchor '${absolute(name)}': ${change}`);
    if (!Bun.deepEquals(signersOf(name, before), signersOf(name, point))) this.#isPublished = false;
    return refreshSeconds;
  }

  #warn({ name }: Anchor, cause: string): void {
    this.parts.log.warn(`could not refresh the keys of trust anchor '${absolute(name)}': ${cause}`);
  }
}

function* changesBetween(before: TrustPoint, after: TrustPoint, now: number): Generator<string> {
  for (const key of after.revoked) if (!includes(before.revoked, key)) yield `key ${key.tag} is revoked`;
  for (const key of after.trusted) if (!includes(before.trusted, key)) yield `key ${key.tag} is now trusted`;
  for (const each of before.pending) {
    if (!after.pending.includes(each) && !includes(after.trusted, each.key))
      yield `key ${each.key.tag} is no longer waiting to be trusted`;
  }
  for (const { key, dueAt } of after.pending.filter((each) => !before.pending.includes(each)))
    yield `key ${key.tag} is new, and will be trusted after ${Math.round((dueAt - now) / DAY_SECONDS)} days`;
}
