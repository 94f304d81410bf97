/** Drops root for `user_name`. */
import { read } from "bun:ffi";
import { existsSync, statSync } from "node:fs";
import { checked, libc } from "../../system/libc.ts";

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

const PR_SET_KEEPCAPS = 8;
const CAPABILITY_VERSION_3 = 0x20_08_05_22;
const NET_BIND_SERVICE = 1 << 10;

/** This thread, and those that it starts from now on, keep the right to bind a port below 1024 and no other. */
export function becomeUserKeepingBind(user: User): void {
  if (process.getuid?.() === user.uid) return;
  checked(libc.prctl(PR_SET_KEEPCAPS, 1));
  becomeUser(user);
  checked(libc.prctl(PR_SET_KEEPCAPS, 0));
  // The effective, permitted and inheritable sets: their low words, then their high ones.
  const sets = Uint32Array.of(NET_BIND_SERVICE, NET_BIND_SERVICE, 0, 0, 0, 0);
  if (libc.capset(Uint32Array.of(CAPABILITY_VERSION_3, 0), sets) < 0)
    throw new Error("wait_for_certificate on a port below 1024 needs CAP_NET_BIND_SERVICE, which this process lacks");
}

const READ = { owner: 0o400, group: 0o040, other: 0o004 };

/** It checks only the file's own mode. A missing file is reported by whatever loads it. */
export function mayRead({ uid, gid }: User, file: string): boolean {
  const status = existsSync(file) ? statSync(file) : undefined;
  if (status === undefined || uid === 0) return true;
  return (status.mode & (status.uid === uid ? READ.owner : status.gid === gid ? READ.group : READ.other)) !== 0;
}
