/** Whether validation can work: the root's keys come through the upstreams, match the anchors, and fit the clock. */
import type { Config } from "../../config/schema.ts";
import { type Anchor, Anchors } from "../../dnssec/anchors.ts";
import { Budget } from "../../dnssec/budget.ts";
import { dateOf, SignatureDates } from "../../dnssec/dates.ts";
import { cutWith, readZoneKeys } from "../../dnssec/delegation.ts";
import { findRRset, groupRecords } from "../../dnssec/rrset.ts";
import { verifyRRset } from "../../dnssec/signatures.ts";
import { Log } from "../../observe/log.ts";
import { Clock } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { isUsable } from "../../upstreams/pool/reply.ts";
import { signaturesIn, SIGNED_PROBE, signedRootQuery } from "../../upstreams/pool/signature-probe.ts";
import type { Transport } from "../../upstreams/transport.ts";
import type { Signature } from "../../wire/dnssec.ts";
import { decodeMessage } from "../../wire/message.ts";
import { ROOT } from "../../wire/name.ts";
import { RecordType } from "../../wire/types.ts";
import { type CheckResult, type Finding, ok } from "./finding.ts";

/** What one server gave: a valid signature of the root's SOA record, or the reason that there is none. */
type Outcome = { signature: Signature; isCurrent: boolean } | { fault: string; fix: string };

const OTHER_SERVER = "choose another server, or switch DNSSEC on in that one";

export class RootCheck {
  readonly #outcomes = new Map<string, Outcome>();
  readonly #clock = new Clock();

  /** None if the root zone is not validated. */
  static of(anchors: Anchor[], config: Config): RootCheck | undefined {
    const anchor = new Anchors(anchors).above(ROOT);
    return anchor && new RootCheck(anchor, config);
  }

  private constructor(
    private readonly anchor: Anchor,
    private readonly config: Config,
  ) {}

  async askThrough(server: string, transport: Transport): Promise<void> {
    const fix = `if others fail too, check the trust anchors and that TCP gets through; else ${OTHER_SERVER}`;
    const outcome = await this.#validate(transport).catch((error: unknown) => ({ fault: messageOf(error), fix }));
    this.#outcomes.set(server, outcome);
  }

  /** A server that fails is a warning while another can stand in for it. */
  get findings(): Finding[] {
    const outcomes = [...this.#outcomes].toSorted(([a], [b]) => a.localeCompare(b));
    const valid = outcomes.flatMap(([, outcome]) => ("signature" in outcome ? outcome : []));
    const status = valid.length > 0 ? "warning" : "problem";
    const faults = outcomes.flatMap(([server, outcome]): Finding[] =>
      "fault" in outcome ? [{ check: `DNSSEC via ${server}`, status, detail: outcome.fault, fix: outcome.fix }] : [],
    );
    const best = valid.find(({ isCurrent }) => isCurrent) ?? valid.at(0);
    if (best === undefined) {
      const detail = "they validate through no upstream, so every name fails";
      return [...faults, { check: "root keys", status: "problem", detail, fix: "mend the upstreams, as said above" }];
    }
    return [
      ...faults,
      { check: "root keys", ...ok(`they validate through ${valid.length} of ${outcomes.length} upstreams`) },
      { check: "signature dates", ...this.#dates(best.signature, best.isCurrent) },
    ];
  }

  #dates({ inception, expiration }: Signature, isCurrent: boolean): CheckResult {
    const period = `the root zone's signature, made for ${dateOf(inception)} to ${dateOf(expiration)}`;
    if (isCurrent) return ok(`the clock agrees with ${period}`);
    const detail = `the clock says ${dateOf(Math.floor(this.#clock.wall() / 1000))}, which is outside ${period}`;
    return { status: "problem", detail, fix: "set the clock; if it is right, the upstreams serve old data" };
  }

  async #validate(transport: Transport): Promise<Outcome> {
    const { timeout, dnssec } = this.config;
    const ask = (query: Uint8Array): Promise<Uint8Array> => transport.exchange(query, timeout, timeout / 4);
    const probed = await ask(SIGNED_PROBE);
    const found = signaturesIn(probed);
    if (found !== undefined && found !== "passes signatures on") return { fault: `it ${found}`, fix: OTHER_SERVER };
    const soa = findRRset(groupRecords(decodeMessage(probed).answers), ROOT, RecordType.SOA);
    if (soa === undefined) throw new Error("it does not give the root zone's SOA record");
    const keys = await ask(signedRootQuery(RecordType.DNSKEY)).catch((error: unknown) => {
      throw new Error(`the root zone's keys did not come: ${messageOf(error)}`);
    });
    if (!isUsable(keys)) throw new Error("it does not give the root zone's keys");

    // A new `SignatureDates` does not trust the clock yet, so the signature verifies whatever the date is.
    const dates = new SignatureDates(SignatureDates.allocate(), this.#clock, new Log(() => {}));
    const checks = { budget: new Budget(), dates, allowSha1: dnssec.allow_sha1 };
    const cut = cutWith(this.anchor.signers, ROOT, checks.allowSha1);
    if (cut.kind !== "signed cut") throw new Error(cut.reason?.text);
    const signature = verifyRRset(soa, readZoneKeys(decodeMessage(keys), ROOT, cut, checks).link, checks);
    return { signature, isCurrent: dates.secondsLeft(signature) >= 0 && !dates.isEarly(signature) };
  }
}
