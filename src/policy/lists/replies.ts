/** The replies that a rule can ask for, in place of `blocked_query_response`. */
import { parseAddress } from "../../wire/address.ts";
import { Rcode } from "../../wire/header.ts";
import { dataFromText } from "../../wire/presentation.ts";
import { addressData } from "../../wire/rdata.ts";
import { RecordType } from "../../wire/types.ts";
import { nameTarget } from "./targets.ts";
import type { RuleReply } from "./types.ts";

export const NXDOMAIN: RuleReply = { kind: "code", rcode: Rcode.NxDomain };
export const NODATA: RuleReply = { kind: "code", rcode: Rcode.NoError };
export const REFUSED: RuleReply = { kind: "code", rcode: Rcode.Refused };
export const SERVFAIL: RuleReply = { kind: "code", rcode: Rcode.ServFail };
export const DROP: RuleReply = { kind: "drop" };

export function addressReply(text: string): RuleReply | undefined {
  const address = parseAddress(text);
  if (address === undefined) return undefined;
  const { type, data } = addressData(address);
  return { kind: "record", type, data: [...data] };
}

/** `text` is the record's data, as a zone file has it. */
export function recordReply(type: number, text: string): RuleReply {
  if (type === RecordType.CNAME) return { kind: "alias", target: nameTarget(text).text };
  return { kind: "record", type, data: [...dataFromText(type, text)] };
}

export function typeOf(text: string): number {
  const type = RecordType[text.toUpperCase() as keyof typeof RecordType]; // Any other text is refused below.
  if (typeof type !== "number") throw new Error(`${JSON.stringify(text)} is not a record type`);
  return type;
}
