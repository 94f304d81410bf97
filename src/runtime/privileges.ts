/** `user_name`. */
import { read } from "bun:ffi";
import { libc } from "../system/libc.ts";

/** Offsets in `struct passwd`. */
const UID_AT = 16;
const GID_AT = 20;

export interface User {
  name: string;
  uid: number;
  gid: number;
}

export function findUser(name: string): User {
  const entry = libc.getpwnam(Buffer.from(`${name}\0`));
  if (entry === null) throw new Error(`there is no user '${name}' on this host`);
  return { name, uid: read.u32(entry, UID_AT), gid: read.u32(entry, GID_AT) };
}

/** Applies to every thread. */
export function becomeUser({ name, uid, gid }: User): void {
  if (process.getuid?.() === uid) return;
  if (process.getuid?.() !== 0)
    throw new Error(`only root can switch to user '${name}'; start as root, or remove user_name`);
  process.setgroups?.([]);
  process.setgid?.(gid);
  process.setuid?.(uid);
}
