import { statSync } from "node:fs";
import { messageOf } from "../system/errors.ts";

/** Text that changes whenever the file that a path leads to does. */
export function versionOf(path: string): string {
  try {
    const { ino, size, ctimeMs, mtimeMs } = statSync(path);
    return `${ino} ${size} ${ctimeMs} ${mtimeMs}`;
  } catch (error) {
    return messageOf(error);
  }
}
