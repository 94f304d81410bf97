import { hostFrom } from "../config/lines.ts";
import type { Question } from "../wire/message.ts";
import { RecordClass, typeFromText } from "../wire/types.ts";
import { readArgument, UsageError } from "./command.ts";

/** Reads the arguments `NAME [TYPE]`. */
export function questionFrom([name, typeText = "A", ...extra]: string[]): Question {
  if (name === undefined || extra.length > 0) throw new UsageError("expected a name, and a type if not A");
  const type = typeFromText(typeText);
  if (type === undefined) throw new UsageError(`'${typeText}' is not a record type`);
  return { name: readArgument(() => hostFrom(name)), type, class: RecordClass.IN };
}
