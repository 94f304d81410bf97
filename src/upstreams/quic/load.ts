import type * as Quic from "node:quic";

let quic: typeof Quic | undefined;

/** `node:quic`, loaded on first use. Loading is synchronous, so its ExperimentalWarning is the only one lost. */
export function loadQuic(): typeof Quic {
  if (quic !== undefined) return quic;
  const emitWarning = process.emitWarning.bind(process);
  process.emitWarning = () => {};
  try {
    return (quic = process.getBuiltinModule("node:quic"));
  } finally {
    process.emitWarning = emitWarning;
  }
}

/** For the `closed` and `opened` promises, which reject whenever a peer misbehaves or goes away. */
export function ignore(): void {}
