/** The empty answers that stages share. */
import { Source } from "../query/answer.ts";
import { templateOf } from "../query/template.ts";
import { Rcode } from "../wire/header.ts";

/** Short, so that clients soon see a name that the operator adds or unblocks. */
export const DENIAL_TTL = 60;

export const LOCAL_NODATA = templateOf({ source: Source.Local, ttl: DENIAL_TTL });
export const LOCAL_NXDOMAIN = templateOf({ source: Source.Local, ttl: DENIAL_TTL, rcode: Rcode.NxDomain });
export const BLOCKED_NODATA = templateOf({ source: Source.Blocked, ttl: DENIAL_TTL });
export const BLOCKED_NXDOMAIN = templateOf({ source: Source.Blocked, ttl: DENIAL_TTL, rcode: Rcode.NxDomain });
