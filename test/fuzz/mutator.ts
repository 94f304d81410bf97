/** Makes inputs by damaging valid ones. The same seed gives the same inputs. */

export const MAX_INPUT_BYTES = 8192;
const EDGE_BYTES = [0, 1, 2, 12, 0x20, 0x3f, 0x40, 0x7f, 0x80, 0xc0, 0xfe, 0xff];
/** Record types, option codes, sizes and compression pointers. */
const EDGE_WORDS = [
  0, 1, 2, 5, 6, 8, 10, 12, 15, 28, 39, 41, 46, 64, 65, 250, 252, 254, 255, 512, 0xc000, 0xc00c, 0xffff,
];
const EDGE_TEXT = [
  ..."\\\"'()[]{}*?.,;:/|^$@#=!~+- \t\r\n\0\ufeffé𝒳İ",
  ..."0 -1 255 256 65535 65536 2147483648 4294967296 1e999 \\000 \\999 __proto__ constructor".split(" "),
  "a".repeat(64),
];

export function mutator(seed, samples, isText) {
  let state = seed;
  /** A Weyl sequence through MurmurHash3's finalizer. */
  function below(limit) {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) % limit;
  }
  const pick = (items) => items[below(items.length)];
  const splice = (bytes, at, cut, added = []) =>
    Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + cut)]);
  const piece = (bytes, at = below(bytes.length + 1)) => bytes.subarray(at, at + 1 + below(32));
  const word = (value) => [value >> 8, value & 0xff];

  const reshaping = [
    (bytes, at) => bytes.subarray(0, at),
    (bytes, at) => splice(bytes, at, 1 + below(8)),
    (bytes, at) => splice(bytes, at, below(16), piece(pick(samples))),
    (bytes, at) => splice(bytes, at, 0, Buffer.concat(Array(1 << below(9)).fill(piece(bytes, at)))),
  ];
  const binary = [
    (bytes, at) => splice(bytes, at, 1, [bytes[at] ^ (1 << below(8))]),
    (bytes, at) => splice(bytes, at, 1, [bytes[at] + pick([-1, 1])]),
    (bytes, at) => splice(bytes, at, 1, [below(256)]),
    (bytes, at) => splice(bytes, at, 1, [pick(EDGE_BYTES)]),
    (bytes, at) => splice(bytes, at, 2, word(pick(EDGE_WORDS))),
    (bytes, at) => splice(bytes, at, 2, word(0xc000 | below(bytes.length + 1))),
  ];
  const textual = [
    ...binary.slice(0, 2),
    (bytes, at) => splice(bytes, at, 0, pick(EDGE_TEXT)),
    (bytes, at) => splice(bytes, at, below(4), pick(EDGE_TEXT)),
  ];
  // Most edits keep the length, since a parser seldom reads past a broken frame.
  const edits = [
    ...reshaping,
    ...Array(3)
      .fill(isText ? textual : binary)
      .flat(),
  ];

  return () => {
    let bytes = pick(samples);
    for (let left = pick([1, 1, 1, 2, 2, 3, 8]); left > 0; left--) {
      bytes = pick(edits)(bytes, below(bytes.length + 1)).subarray(0, MAX_INPUT_BYTES);
    }
    return bytes;
  };
}
