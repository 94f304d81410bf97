/** Unpredictable numbers, drawn in bulk because each call to the generator costs more than a query's share of it. */

const pool = new Uint8Array(4096);
let next = pool.length;

export function randomByte(): number {
  if (next === pool.length) {
    crypto.getRandomValues(pool);
    next = 0;
  }
  return pool[next++];
}

export function randomU16(): number {
  return (randomByte() << 8) | randomByte();
}

export function fillRandom(bytes: Uint8Array, start: number, end: number): void {
  for (let at = start; at < end; at++) bytes[at] = randomByte();
}
