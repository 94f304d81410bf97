/** The ways in which a validation ends without an answer. */
import { ErrorCode, type ExtendedError } from "../wire/edns.ts";
import { type Name, nameToText } from "../wire/name.ts";

/** A reply failed validation. Another server's may pass. */
export class Bogus extends Error {
  constructor(readonly reason: ExtendedError) {
    super(reason.text);
  }
}

/** No other server is asked: that would not help, or would undo a block. */
export class FinalBogus extends Bogus {}

/**
 * An opt-out zone has signed its reply, but not said whether a name is a zone cut. NSD does that for an empty name above
 * unsigned delegations. Taking it for no cut is safe: all below must then be proved with the same zone's keys.
 */
export class UnprovenCut extends Bogus {}

/** The query has used up its budget. That says nothing about the zone at which it happened. */
export class OverBudget extends FinalBogus {
  constructor(what: string) {
    super({ code: ErrorCode.DnssecBogus, text: `validating this answer takes too many ${what}` });
  }
}

/** No upstream answered, so nothing is known. */
export class Unanswered extends Error {
  constructor(readonly reason: ExtendedError) {
    super(reason.text);
  }
}

export function zoneError(code: ErrorCode, zone: Name, cause: string): ExtendedError {
  return { code, text: `${zone.length === 1 ? "the root zone" : `zone ${nameToText(zone)}`}: ${cause}` };
}

export function bogusZone(zone: Name, cause: string, code: ErrorCode = ErrorCode.DnssecBogus): Bogus {
  return new Bogus(zoneError(code, zone, cause));
}
