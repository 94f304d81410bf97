/** Sockets that come from another process: from systemd's socket activation, or from the resolver being replaced. */
import { closeSync, readFileSync, writeSync } from "node:fs";
import { describeSocket } from "../../listeners/bind.ts";
import type { Pause } from "../../policy/blocking/pauses.ts";
import { checked, libc } from "../../system/libc.ts";
import type { Predecessor } from "../../zones/updates/database.ts";
import type { ListenAddress } from "../common/listen-addresses.ts";

const STANDARD_INPUT = 0;
const FIRST_FD = 3;
const EXIT_CHECK_MS = 10;
/** Set by a resolver for its successor: its own process ID. `LISTEN_PID` cannot be known before the start. */
export const PREDECESSOR = "RESOLVER_PREDECESSOR";
/** Earlier releases hand over only the pauses, in this variable. */
const PAUSES = "RESOLVER_PAUSES";
/** `PID:FD`. The decisions can outgrow a variable, so they go in a file in memory. */
const DECISIONS = "RESOLVER_DECISIONS";
const MFD_CLOEXEC = 1;

/** The path that this binary was started by. Asked later, the system would name the old file, wherever it has gone. */
const OWN_PATH = Bun.which(process.argv0) ?? process.execPath;

export interface InheritedSocket extends ListenAddress {
  fd: number;
  /** Such a socket is served even if the configuration does not list it. A successor sees `.standing` in its name. */
  isFromSystemd: boolean;
}

export interface HandoverState {
  sockets: InheritedSocket[];
  pauses: Pause[];
  /** The pauses and overrides, as `blocking.json` holds them. */
  decisions?: string;
  /** The database of dynamic records, if it is in memory. It goes by standard input. */
  image?: Uint8Array;
}

export interface Inheritance extends HandoverState {
  /** The resolver to stop once this one is serving. */
  predecessor: number | undefined;
}

export const NOTHING_INHERITED: Inheritance = { sockets: [], pauses: [], predecessor: undefined };

export function isSuccessor(): boolean {
  return Number(process.env[PREDECESSOR]) === process.ppid;
}

/** Follows sd_listen_fds(3). A stream socket whose name is `dot` or `tls` carries DNS over TLS. */
export function inherit(): Inheritance {
  const { LISTEN_PID, LISTEN_FDS, LISTEN_FDNAMES = "" } = process.env;
  const predecessor = isSuccessor() ? process.ppid : undefined;
  if (predecessor === undefined && Number(LISTEN_PID) !== process.pid) return NOTHING_INHERITED;
  const names = LISTEN_FDNAMES.split(":");
  const sockets = Array.from({ length: Number(LISTEN_FDS) }, (_, index): InheritedSocket => {
    const fd = FIRST_FD + index;
    const name = names.at(index) ?? "";
    const { kind, endpoint } = describeSocket(fd);
    const isFromSystemd = predecessor === undefined || name.endsWith(".standing");
    return { kind: kind === "tcp" && /^(dot|tls)\b/.test(name) ? "tls" : kind, endpoint, fd, isFromSystemd };
  });
  // The predecessor wrote this from the same type.
  const pauses = predecessor === undefined ? [] : (JSON.parse(process.env[PAUSES] ?? "[]") as Pause[]);
  const input = predecessor === undefined ? undefined : readFileSync(STANDARD_INPUT);
  return {
    sockets,
    pauses,
    decisions: inheritDecisions(predecessor),
    predecessor,
    image: input?.length ? input : undefined,
  };
}

/** A release that does not know the variable passes on its own predecessor's, so the process ID is checked. */
function inheritDecisions(predecessor: number | undefined): string | undefined {
  const [pid, fd] = (process.env[DECISIONS] ?? "").split(":").map(Number);
  if (pid !== predecessor) return undefined;
  const text = readFileSync(fd, "utf8");
  closeSync(fd);
  return text;
}

export function predecessorIn({ predecessor: pid, image }: Inheritance): Predecessor | undefined {
  return pid === undefined ? undefined : { pid, image, exited: exitOfParent(pid) };
}

/** A process gets another parent once its own has exited. */
async function exitOfParent(pid: number): Promise<void> {
  while (process.ppid === pid) await Bun.sleep(EXIT_CHECK_MS);
}

/** Starts the binary that is now at this one's path, with the same arguments and these sockets. */
export function startSuccessor({ sockets, pauses, decisions = "", image }: HandoverState): Bun.Subprocess {
  const decisionsFd = checked(libc.memfd_create(Buffer.from("decisions\0"), MFD_CLOEXEC));
  using cleanup = new DisposableStack();
  cleanup.defer(() => closeSync(decisionsFd));
  // Writing at a position leaves the offset, which the successor shares, at the start.
  writeSync(decisionsFd, decisions, 0);
  const script = Bun.isStandaloneExecutable ? [] : [...process.execArgv, Bun.main];
  const env = {
    ...process.env,
    [PREDECESSOR]: String(process.pid),
    [PAUSES]: JSON.stringify(pauses),
    [DECISIONS]: `${process.pid}:${FIRST_FD + sockets.length}`,
    LISTEN_FDS: String(sockets.length),
    LISTEN_FDNAMES: sockets.map(({ kind, isFromSystemd }) => (isFromSystemd ? `${kind}.standing` : kind)).join(":"),
  };
  const stdio: Bun.SpawnOptions.OptionsObject<Uint8Array | "ignore", "inherit", "inherit">["stdio"] = [
    image ?? "ignore",
    "inherit",
    "inherit",
    ...sockets.map(({ fd }) => fd),
    decisionsFd,
  ];
  const successor = Bun.spawn([OWN_PATH, ...script, ...process.argv.slice(2)], { env, stdio });
  successor.unref();
  return successor;
}
