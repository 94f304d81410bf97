/** The replies that a rule can ask for, in place of `blocked_query_response`. */
import { parseAddress } from "../../wire/address.ts";
import { Rcode } from "../../wire/header.ts";
import { dataFromText } from "../../wire/presentation.ts";
import { addressData } from "../../wire/rdata.ts";
import { RecordType } from "../../wire/types.ts";
import { nameTarget } from "./targets.ts";
import type { Reply } from "./types.ts";

export const NXDOMAIN: Reply = { kind: "code", rcode: Rcode.NxDomain };
export const NODATA: Reply = { kind: "code", rcode: Rcode.NoError };
export const REFUSED: Reply = { kind: "code", rcode: Rcode.Refused };
export const SERVFAIL: Reply = { kind: "code", rcode: Rcode.ServFail };
export const DROP: Reply = { kind: "drop" };

export function addressReply(text: string): Reply | undefined {
  const address = parseAddress(text);
  if (address === undefined) return undefined;
  const { type, data } = addressData(address);
  return { kind: "record", type, data: [...data] };
}

/** `text` is the record's data, as a zone file has it. */
export function recordReply(type: number, text: string): Reply {
  if (type === RecordType.CNAME) return { kind: "alias", target: nameTarget(text).text };
  return { kind: "record", type, data: [...dataFromText(type, text)] };
}

export function typeOf(text: string): number {
  const type = RecordType[text.toUpperCase() as keyof typeof RecordType]; // Any other text is refused below.
  if (typeof type !== "number") throw new Error(`${JSON.stringify(text)} is not a record type`);
  return type;
}
