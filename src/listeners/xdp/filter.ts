/** The program that sees each frame first. It takes queries to the rings, and passes all else to the kernel untouched. */
import { CHECKSUM_MODULUS, Ethernet, IPv4, IPv6, type IpVersion, swapped, Udp, V4, V6 } from "./headers.ts";
import { IPV4_FRAGMENT_MASK, IPV4_WITHOUT_OPTIONS, IPV6_VERSION, UDP_PROTOCOL } from "./headers.ts";
import { add, assemble, call, exit, jump, jumpIf, load, loadMap, loadNumber, modulo, move } from "./instructions.ts";
import { type Code, type Comparison, Helper, type Operand, BpfRegister } from "./instructions.ts";
import { shiftRight, store, subtract, valueOf } from "./instructions.ts";
import { MAX_RECEIVED_BYTES } from "./socket.ts";
import { MapKey, QueueState, FilterAction, WHOLE_KEY_BITS } from "./tables.ts";

/** The descriptors of the maps. */
export interface FilterMaps {
  queues: number;
  sockets: number;
  destinations: number;
  sources: number;
}

/** A worker that leaves a frame waiting for this long is taken to be stuck, and the sockets get its traffic. */
const MAX_WAIT_NANOSECONDS = 1e9;

const XDP_PASS = 2;
const MULTICAST_MAC_BIT = 1;

/** `struct xdp_md`. */
const enum Context {
  Start = 0,
  End = 4,
  Queue = 16,
}

/** Offsets from the top of the stack. */
const enum Local {
  Destination = -MapKey.Bytes,
  Source = -2 * MapKey.Bytes,
  Queue = -2 * MapKey.Bytes - 4,
}

const [RESULT, A, B, C, STACK] = [BpfRegister.Result, BpfRegister.A, BpfRegister.B, BpfRegister.C, BpfRegister.Stack];
const [CONTEXT, FRAME, QUEUE] = [BpfRegister.Kept1, BpfRegister.Kept2, BpfRegister.Kept3];

export function filterProgram({ queues, sockets, destinations, sources }: FilterMaps): Buffer {
  return assemble([
    move(CONTEXT, valueOf(A)),
    load(32, FRAME, CONTEXT, Context.Start),
    hasBytes(V4.udp + Udp.Bytes),
    queueIsRead(queues),
    isForOurMac,
    loadNumber(A, FRAME, Ethernet.Type),
    jumpIf(A, "==", V6.etherType, "IPv6"),
    passIf(A, "!=", V4.etherType),

    isPlainIPv4Udp,
    lengthsAgree(V4),
    checksumIsFinished(V4),
    noteAddresses(V4),
    jump("addresses"),

    "IPv6",
    hasBytes(V6.udp + Udp.Bytes),
    isPlainIPv6Udp,
    lengthsAgree(V6),
    checksumIsFinished(V6),
    noteAddresses(V6),

    "addresses",
    isToAListener(destinations),
    isFromAClient(sources),
    workerKeepsUp,
    takeToRing(sockets),

    "pass",
    move(RESULT, XDP_PASS),
    exit,
  ]);
}

function passIf(register: BpfRegister, comparison: Comparison, operand: Operand): Code {
  return jumpIf(register, comparison, operand, "pass");
}

function lookUp(map: number, key: Local): Code {
  return [loadMap(A, map), move(B, valueOf(STACK)), add(B, key), call(Helper.MapLookup)];
}

function hasBytes(count: number): Code {
  return [move(A, valueOf(FRAME)), add(A, count), load(32, B, CONTEXT, Context.End), passIf(A, ">", valueOf(B))];
}

function queueIsRead(queues: number): Code {
  return [
    [load(32, A, CONTEXT, Context.Queue), store(32, STACK, Local.Queue, valueOf(A))],
    [lookUp(queues, Local.Queue), passIf(RESULT, "==", 0), move(QUEUE, valueOf(RESULT))],
    [load(32, A, QUEUE, QueueState.IsRead), passIf(A, "==", 0)],
  ];
}

/** The reply goes to the sender's MAC address, so that must be one host's. */
const isForOurMac: Code = [
  [0, 2, 4].map((at) => [
    load(16, A, FRAME, Ethernet.Destination + at),
    load(16, B, QUEUE, QueueState.Mac + at),
    passIf(A, "!=", valueOf(B)),
  ]),
  [load(8, A, FRAME, Ethernet.Source), passIf(A, "&", MULTICAST_MAC_BIT)],
];

const isPlainIPv4Udp: Code = [
  [load(8, A, FRAME, IPv4.VersionAndLength), passIf(A, "!=", IPV4_WITHOUT_OPTIONS)],
  [load(8, A, FRAME, IPv4.Protocol), passIf(A, "!=", UDP_PROTOCOL)],
  [loadNumber(A, FRAME, IPv4.Fragment), passIf(A, "&", IPV4_FRAGMENT_MASK)],
];

const isPlainIPv6Udp: Code = [
  [load(8, A, FRAME, IPv6.Version), shiftRight(A, 4), passIf(A, "!=", IPV6_VERSION)],
  [load(8, A, FRAME, IPv6.NextHeader), passIf(A, "!=", UDP_PROTOCOL)],
];

/** The frame fits a ring and holds the whole packet, which ends where the datagram does. */
function lengthsAgree({ length, countsFrom, udp }: IpVersion): Code {
  return [
    [move(A, valueOf(CONTEXT)), call(Helper.FrameLength), passIf(RESULT, ">", MAX_RECEIVED_BYTES)],
    [loadNumber(A, FRAME, length), add(A, countsFrom), passIf(A, ">", valueOf(RESULT))],
    [loadNumber(B, FRAME, udp + Udp.Length), passIf(B, "<", Udp.Bytes), add(B, udp), passIf(A, "!=", valueOf(B))],
  ];
}

function wordsOf(bytes: number): number[] {
  return Array.from({ length: bytes / 4 }, (_, word) => 4 * word);
}

/**
 * A sender on the same machine writes only the sum of the pseudo-header, and leaves the rest to checksum offload, which
 * never happens. Only the kernel can tell such a frame from a damaged one, so it gets them.
 */
function checksumIsFinished({ source, addressBytes, udp }: IpVersion): Code {
  return [
    [load(16, A, FRAME, udp + Udp.Length), add(A, swapped(UDP_PROTOCOL))],
    wordsOf(2 * addressBytes).map((at) => [load(32, B, FRAME, source + at), add(A, valueOf(B))]),
    [load(16, B, FRAME, udp + Udp.Checksum), add(A, CHECKSUM_MODULUS), subtract(A, valueOf(B))],
    [modulo(A, CHECKSUM_MODULUS), passIf(A, "==", 0)],
  ];
}

function noteAddresses({ etherType, source, destination, addressBytes, udp }: IpVersion): Code {
  const key = (local: Local, address: number, port: Operand): Code => [
    store(32, STACK, local + MapKey.Bits, WHOLE_KEY_BITS),
    store(16, STACK, local + MapKey.EtherType, swapped(etherType)),
    store(16, STACK, local + MapKey.Port, port),
    wordsOf(MapKey.Bytes - MapKey.Address).map((at) => [
      at < addressBytes ? load(32, A, FRAME, address + at) : move(A, 0),
      store(32, STACK, local + MapKey.Address + at, valueOf(A)),
    ]),
  ];
  return [
    load(16, B, FRAME, udp + Udp.DestinationPort),
    key(Local.Destination, destination, valueOf(B)),
    key(Local.Source, source, 0),
  ];
}

function isToAListener(destinations: number): Code {
  return [lookUp(destinations, Local.Destination), passIf(RESULT, "==", 0)];
}

function isFromAClient(sources: number): Code {
  return [
    [lookUp(sources, Local.Source), jumpIf(RESULT, "==", 0, "unlisted")],
    [load(8, A, RESULT, 0), passIf(A, "==", FilterAction.Pass)],
    "unlisted",
  ];
}

const workerKeepsUp: Code = [
  [call(Helper.MonotonicNanoseconds), load(64, A, QUEUE, QueueState.WaitingSince), jumpIf(A, "==", 0, "first")],
  [add(A, MAX_WAIT_NANOSECONDS), passIf(RESULT, ">", valueOf(A)), jump("in time")],
  ["first", store(64, QUEUE, QueueState.WaitingSince, valueOf(RESULT))],
  "in time",
];

/** A queue without a socket passes the frame. */
function takeToRing(sockets: number): Code {
  return [
    loadMap(A, sockets),
    load(32, B, CONTEXT, Context.Queue),
    move(C, XDP_PASS),
    call(Helper.RedirectToMap),
    exit,
  ];
}
