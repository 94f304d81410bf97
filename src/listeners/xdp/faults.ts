/** Why XDP cannot be set up on an interface, and what to do about it. */
import { messageOf } from "../../system/errors.ts";
import { type Card, stripsVlanTags } from "./card.ts";

export interface Fault {
  detail: string;
  fix: string;
}

export const OTHER_PROGRAM: Fault = {
  detail: "another XDP program is attached to it",
  fix: "stop that program, or remove it with 'ip link set dev NAME xdp off'",
};

const NO_CAPABILITY: Fault = {
  detail: "this process lacks a capability",
  fix: "start as root, or with CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW, as systemd's xdp.conf grants",
};

const NO_SUPPORT: Fault = {
  detail: "AF_XDP is not available",
  fix: "it needs Linux 6.1 with CONFIG_XDP_SOCKETS, and under systemd the xdp.conf drop-in",
};

const BY_ERROR: Record<string, Fault> = {
  EPERM: NO_CAPABILITY,
  EACCES: NO_CAPABILITY,
  EAFNOSUPPORT: NO_SUPPORT,
  ENOSYS: NO_SUPPORT,
  EEXIST: OTHER_PROGRAM,
  EBUSY: { detail: "another XDP program or socket has it", fix: "stop that program" },
  ENOBUFS: {
    detail: "too little memory may be locked",
    fix: "allow 5 MiB for each receive queue with 'ulimit -l' or LimitMEMLOCK, or grant CAP_IPC_LOCK",
  },
};

export function faultOf(error: unknown): Fault {
  const code = messageOf(error);
  return BY_ERROR[code] ?? { detail: `the kernel refused with ${code}`, fix: "it needs Linux 6.1 or later" };
}

/** The faults that show without an attempt to attach. */
export function faultIn(name: string, cards: Card[]): Fault | undefined {
  const card = cards.find((each) => each.name === name);
  const usable = cards.filter(({ mac }) => mac !== undefined).map((each) => each.name);
  const fix = `name an Ethernet interface in xdp.interfaces; this host has ${usable.join(", ") || "none"}`;
  if (card === undefined) return { detail: "there is no such interface", fix };
  if (card.mac === undefined) return { detail: "it does not carry Ethernet", fix };
  // The filter would take a tagged query for an untagged one, and the reply would go to the wrong network.
  if (cards.some(({ vlanOn }) => vlanOn === card.index) && stripsVlanTags(card))
    return { detail: "it has VLANs, and strips their tags before XDP", fix: `run 'ethtool -K ${name} rxvlan off'` };
  return undefined;
}
