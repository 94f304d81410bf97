/** What all workers know about one server. They update it without a lock: a lost sample does no harm. */
import { nextRoundTrip } from "../net/overdue.ts";
import { QueryForm } from "../outgoing.ts";
import { Traffic, TRAFFIC_BYTES } from "./traffic.ts";

const enum Stat {
  /** Moving average of the time to a useful answer, in milliseconds. Zero before the first sample. */
  Rtt,
  /** The time of the last probe, which has no recursion in it. */
  ProbeRtt,
  /** A running estimate of the time within which `USUAL_SHARE` of its answers come. */
  Usual,
  /** The network round trip, without the lookups that make some answers slow. */
  RoundTrip,
  /** The `QueryForm` that the server needs, and when that expires. */
  Form,
  FormUntil,
  Exchanges,
  Failures,
  FailuresInRow,
  Down,
  Strips,
  UsedAt,
  Count,
}

const STATS_BYTES = Stat.Count * Float64Array.BYTES_PER_ELEMENT;
const SAMPLE_WEIGHT = 2 / 11;
const USUAL_SHARE = 0.9;
/** How far one sample moves that estimate. */
const USUAL_STEP = 0.1;
/** Keeps a very steady server's ordinary jitter from counting as late. */
const LATE_MARGIN = 1.15;
/** Past this the counts are halved, so that old failures fade. */
const MAX_EXCHANGES = 10_000;
const UNMEASURED_RTT_MS = 400;
/** A server that gets no traffic cannot show that it has recovered, so its statistics are reset after this long. */
const IDLE_MS = 60_000;
/** After this long, a server that rejected our additions is sent full queries again. */
const FORM_MS = 600_000;

export class Health {
  readonly traffic: Traffic;
  readonly #stats: Float64Array;

  static allocate(): SharedArrayBuffer {
    return new SharedArrayBuffer(STATS_BYTES + TRAFFIC_BYTES);
  }

  constructor(memory: SharedArrayBuffer) {
    this.#stats = new Float64Array(memory, 0, Stat.Count);
    this.traffic = new Traffic(memory, STATS_BYTES);
  }

  get measuredRtt(): number | undefined {
    return this.#stats[Stat.Rtt] || this.#stats[Stat.ProbeRtt] || undefined;
  }

  get rtt(): number {
    return this.#stats[Stat.Rtt] || UNMEASURED_RTT_MS;
  }

  get probeRtt(): number {
    return this.#stats[Stat.ProbeRtt] || UNMEASURED_RTT_MS;
  }

  /** `wp2`'s measure: mostly speed, partly reliability. Higher is better. */
  get score(): number {
    const stats = this.#stats;
    const reliability = 1 - stats[Stat.Failures] / Math.max(1, stats[Stat.Exchanges]);
    return 0.7 * Math.max(0, 1 - this.rtt / 1000) + 0.3 * reliability;
  }

  /** After this long, an answer is later than the server's recent ones predict. */
  get lateMs(): number {
    return (this.#stats[Stat.Usual] || this.probeRtt) * LATE_MARGIN;
  }

  /** Until it has been measured, a server is taken to be near. */
  get roundTripMs(): number {
    return this.#stats[Stat.RoundTrip] || this.#stats[Stat.ProbeRtt] || 1;
  }

  formAt(now: number): QueryForm {
    return now < this.#stats[Stat.FormUntil] ? this.#stats[Stat.Form] : QueryForm.Full;
  }

  /** Records that the server answered in this form after rejecting a fuller one. */
  needs(form: QueryForm, now: number): void {
    this.#stats[Stat.Form] = form;
    this.#stats[Stat.FormUntil] = now + FORM_MS;
  }

  get failuresInRow(): number {
    return this.#stats[Stat.FailuresInRow];
  }

  /** The circuit breaker is open: the server failed its last probe, and is asked only as a last resort. */
  get down(): boolean {
    return this.#stats[Stat.Down] !== 0;
  }

  /** It gave no signatures when it was last probed for them. */
  get strips(): boolean {
    return this.#stats[Stat.Strips] !== 0;
  }

  set strips(strips: boolean) {
    this.#stats[Stat.Strips] = Number(strips);
  }

  used(now: number): void {
    const stats = this.#stats;
    stats[Stat.UsedAt] = now;
    if (++stats[Stat.Exchanges] <= MAX_EXCHANGES) return;
    stats[Stat.Exchanges] /= 2;
    stats[Stat.Failures] /= 2;
  }

  /** Any reply shows that the server can be reached. */
  replied(): void {
    this.#stats[Stat.FailuresInRow] = 0;
    this.#stats[Stat.Down] = 0;
  }

  /** The steps up and down are in such a ratio that they cancel when the right share of samples is above. */
  answered(ms: number): void {
    const usual = this.#stats[Stat.Usual] || ms;
    this.#stats[Stat.Usual] = usual * (1 + USUAL_STEP * (ms > usual ? USUAL_SHARE : USUAL_SHARE - 1));
    this.#stats[Stat.RoundTrip] = nextRoundTrip(this.#stats[Stat.RoundTrip] || this.#stats[Stat.ProbeRtt], ms);
    this.sample(ms);
    this.traffic.answered(ms);
  }

  /** Another server answered first, when this one had taken `ms` so far. */
  lostRace(ms: number): void {
    if (ms > this.rtt) this.sample(ms);
  }

  sample(ms: number): void {
    const rtt = this.#stats[Stat.Rtt];
    this.#stats[Stat.Rtt] = rtt === 0 ? ms : rtt + SAMPLE_WEIGHT * (ms - rtt);
  }

  /** It was silent, or could not be reached. */
  failed(penaltyMs: number): void {
    this.#stats[Stat.Failures]++;
    this.#stats[Stat.FailuresInRow]++;
    this.sample(penaltyMs);
  }

  passedProbe(ms: number): void {
    this.replied();
    this.#stats[Stat.ProbeRtt] = ms;
  }

  failedProbe(): void {
    this.#stats[Stat.Down] = 1;
  }

  /** Starts afresh from the last probe. */
  reset(now: number): void {
    this.#stats[Stat.Rtt] = this.#stats[Stat.ProbeRtt];
    this.#stats[Stat.Exchanges] = 0;
    this.#stats[Stat.Failures] = 0;
    this.#stats[Stat.UsedAt] = now;
  }

  isIdle(now: number): boolean {
    return now - this.#stats[Stat.UsedAt] > IDLE_MS;
  }
}
