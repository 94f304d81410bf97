/** bpf(2): maps, a program, and its link to an interface. Each lasts as long as its descriptor. */
import { ptr } from "bun:ffi";
import { checked, libc } from "../../system/libc.ts";
import { INSTRUCTION_BYTES } from "./instructions.ts";

const SYS_BPF = 321;

const enum Command {
  CreateMap = 0,
  UpdateEntry = 2,
  DeleteEntry = 3,
  LoadProgram = 5,
  CreateLink = 28,
}

const NO_PREALLOCATION = 1;
const MAPPABLE = 1 << 10;
const MAP_KINDS = {
  hash: { type: 1, flags: NO_PREALLOCATION },
  sharedArray: { type: 2, flags: MAPPABLE },
  longestPrefix: { type: 11, flags: NO_PREALLOCATION },
  sockets: { type: 17, flags: 0 },
};

const XDP_PROGRAM = 6;
const XDP_ATTACHMENT = 37;
const MODE_FLAGS = { generic: 2, driver: 4 };
export type Mode = keyof typeof MODE_FLAGS;

/** The filter calls no function that is kept for programs under a given licence. */
const NO_LICENCE = new Uint8Array(new ArrayBuffer(1));

/** `fields` are those of `union bpf_attr`, in order. A buffer stands for a pointer to it, which is 64-bit aligned. */
function bpf(command: Command, ...fields: (number | NodeJS.TypedArray)[]): number {
  const words: number[] = [];
  for (const field of fields) {
    if (typeof field === "number") words.push(field);
    else words.push(...(words.length % 2 ? [0] : []), ptr(field) % 2 ** 32, ptr(field) / 2 ** 32);
  }
  const attributes = Uint32Array.from(words);
  return checked(libc.syscall(SYS_BPF, command, attributes, attributes.byteLength));
}

export function createMap(kind: keyof typeof MAP_KINDS, keyBytes: number, valueBytes: number, entries: number): number {
  return bpf(Command.CreateMap, MAP_KINDS[kind].type, keyBytes, valueBytes, entries, MAP_KINDS[kind].flags);
}

export function setEntry(map: number, key: NodeJS.TypedArray, value: NodeJS.TypedArray): void {
  bpf(Command.UpdateEntry, map, key, value);
}

export function deleteEntry(map: number, key: NodeJS.TypedArray): void {
  bpf(Command.DeleteEntry, map, key);
}

export function loadProgram(instructions: Uint8Array): number {
  return bpf(Command.LoadProgram, XDP_PROGRAM, instructions.length / INSTRUCTION_BYTES, instructions, NO_LICENCE);
}

export function attachProgram(program: number, interfaceIndex: number, mode: Mode): number {
  return bpf(Command.CreateLink, program, interfaceIndex, XDP_ATTACHMENT, MODE_FLAGS[mode]);
}
