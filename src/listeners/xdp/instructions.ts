/** The eBPF instructions that the filter needs (RFC 9669). */

/** A call takes its arguments in `A` to `C`, leaves its result in `Result`, and keeps only the `Kept` registers. */
export const enum BpfRegister {
  Result,
  A,
  B,
  C,
  Kept1 = 6,
  Kept2,
  Kept3,
  Stack = 10,
}

/** The kernel's functions, by their numbers in bpf-helpers(7). */
export const enum Helper {
  MapLookup = 1,
  MonotonicNanoseconds = 5,
  RedirectToMap = 51,
  FrameLength = 188,
}

interface Instruction {
  opcode: number;
  destination?: BpfRegister;
  source?: number;
  /** Or the label to jump to. */
  offset?: number | string;
  immediate?: number;
}

/** A string is a label. */
export type Code = Instruction | string | Code[];

/** A constant, or what a register holds. */
export type Operand = number | { register: BpfRegister };
export const valueOf = (register: BpfRegister): Operand => ({ register });

const CLASS = { load: 0, loadRegister: 1, store: 2, storeRegister: 3, arithmetic32: 4, jump: 5, arithmetic: 7 };
const SIZE = { 32: 0x00, 16: 0x08, 8: 0x10, 64: 0x18 };
const MEMORY = 0x60;
const FROM_REGISTER = 0x08;
const ARITHMETIC = { add: 0x00, subtract: 0x10, shiftRight: 0x70, modulo: 0x90, move: 0xb0 };
const TO_BIG_ENDIAN = 0xd8;
const COMPARISON = { "==": 0x10, ">": 0x20, "&": 0x40, "!=": 0x50, "<": 0xa0 };
const JUMP = { always: 0x00, call: 0x80, exit: 0x90 };
const MAP_DESCRIPTOR = 1;

type Bits = keyof typeof SIZE;

function withOperand(opcode: number, destination: BpfRegister, operand: Operand): Instruction {
  if (typeof operand === "number") return { opcode, destination, immediate: operand };
  return { opcode: opcode | FROM_REGISTER, destination, source: operand.register };
}

function arithmetic(operation: keyof typeof ARITHMETIC): (destination: BpfRegister, operand: Operand) => Code {
  return (destination, operand) => withOperand(CLASS.arithmetic | ARITHMETIC[operation], destination, operand);
}

export const move = arithmetic("move");
export const add = arithmetic("add");
export const subtract = arithmetic("subtract");
export const shiftRight = arithmetic("shiftRight");
export const modulo = arithmetic("modulo");

export function load(bits: Bits, destination: BpfRegister, base: BpfRegister, offset: number): Code {
  return { opcode: CLASS.loadRegister | MEMORY | SIZE[bits], destination, source: base, offset };
}

/** Loads a 16-bit field that is in network order. */
export function loadNumber(destination: BpfRegister, base: BpfRegister, offset: number): Code {
  const toHostOrder = { opcode: CLASS.arithmetic32 | TO_BIG_ENDIAN, destination, immediate: 16 };
  return [load(16, destination, base, offset), toHostOrder];
}

export function store(bits: Bits, base: BpfRegister, offset: number, operand: Operand): Code {
  const target = { destination: base, offset };
  if (typeof operand === "number") return { ...target, opcode: CLASS.store | MEMORY | SIZE[bits], immediate: operand };
  return { ...target, opcode: CLASS.storeRegister | MEMORY | SIZE[bits], source: operand.register };
}

/** It takes two instructions, for the halves of a 64-bit constant. */
export function loadMap(destination: BpfRegister, fd: number): Code {
  return [{ opcode: CLASS.load | SIZE[64], destination, source: MAP_DESCRIPTOR, immediate: fd }, { opcode: 0 }];
}

export type Comparison = keyof typeof COMPARISON;

export function jumpIf(register: BpfRegister, comparison: Comparison, operand: Operand, label: string): Code {
  return { ...withOperand(CLASS.jump | COMPARISON[comparison], register, operand), offset: label };
}

export const jump = (label: string): Code => ({ opcode: CLASS.jump | JUMP.always, offset: label });
export const call = (helper: Helper): Code => ({ opcode: CLASS.jump | JUMP.call, immediate: helper });
export const exit: Code = { opcode: CLASS.jump | JUMP.exit };

export const INSTRUCTION_BYTES = 8;

export function assemble(code: Code): Buffer {
  const instructions: Instruction[] = [];
  const labels: Record<string, number> = {};
  const place = (part: Code): void => {
    if (Array.isArray(part)) part.forEach(place);
    else if (typeof part === "string") labels[part] = instructions.length;
    else instructions.push(part);
  };
  place(code);
  return Buffer.concat(
    instructions.map(({ opcode, destination = 0, source = 0, offset = 0, immediate = 0 }, index) => {
      const bytes = Buffer.alloc(INSTRUCTION_BYTES);
      let at = bytes.writeUInt8(opcode);
      at = bytes.writeUInt8((source << 4) | destination, at);
      at = bytes.writeInt16LE(typeof offset === "string" ? labels[offset] - index - 1 : offset, at);
      bytes.writeInt32LE(immediate, at);
      return bytes;
    }),
  );
}
