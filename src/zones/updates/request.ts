/** An update (RFC 2136) on its way from the worker that verified it to the main thread, which is the only writer. */
import type { Rcode } from "../../wire/header.ts";
import { decodeMessage, type Question, type ResourceRecord } from "../../wire/message.ts";
import { foldByte } from "../../wire/name.ts";
import type { UpdateGrant } from "./grant.ts";

/** The zone's name and the records' owners are in lower case. */
export interface UpdateRequest {
  zone: Question;
  prerequisites: ResourceRecord[];
  changes: ResourceRecord[];
  /** Of the key that signed it. */
  grant: UpdateGrant;
  /** The client's address, for the log. */
  client: string;
  /** Whether the client is outside `allowed_clients`. */
  outsider: boolean;
}

export type SubmitUpdate = (request: UpdateRequest) => Promise<Rcode>;

/** Throws `MalformedMessage`. */
export function decodeUpdate(message: Uint8Array): Pick<UpdateRequest, "zone" | "prerequisites" | "changes"> {
  const { question, answers, authorities } = decodeMessage(message);
  return { zone: folded(question), prerequisites: answers.map(folded), changes: authorities.map(folded) };
}

function folded<Named extends Question>(named: Named): Named {
  return { ...named, name: named.name.map(foldByte) };
}

/** Ends an update with nothing changed. Its message goes to the log. */
export class Rejection extends Error {
  constructor(
    readonly rcode: Rcode,
    cause: string,
  ) {
    super(cause);
  }
}
