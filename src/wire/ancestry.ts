/** How names stand to one another in the tree. */
import { copyOf } from "./bytes.ts";
import { MAX_LABELS } from "./labels.ts";
import { foldByte, type Name } from "./name.ts";

const ASTERISK = 0x2a;

/** A copy in lower case, of a name or of the one that lies from `start` to `end`. */
export function foldName(bytes: Uint8Array, start: number = 0, end: number = bytes.length): Name {
  const folded = new Uint8Array(end - start);
  for (let at = start; at < end; at++) folded[at - start] = foldByte(bytes[at]);
  return folded;
}

/** Not counting the root. */
export function labelCount(name: Name): number {
  let count = 0;
  for (let at = 0; name[at] !== 0; at += name[at] + 1) count++;
  return count;
}

/** The root is its own parent. */
export function parentOf(name: Name): Name {
  return name[0] === 0 ? name : copyOf(name, name[0] + 1);
}

/** The last `labels` labels of a name. */
export function ancestorOf(name: Name, labels: number): Name {
  let at = 0;
  for (let extra = labelCount(name) - labels; extra > 0; extra--) at += name[at] + 1;
  return copyOf(name, at);
}

/** Whether a name is the domain itself, or below it. */
export function isWithin(name: Name, domain: Name): boolean {
  let start = 0;
  while (name.length - start > domain.length) start += name[start] + 1;
  if (name.length - start !== domain.length) return false;
  for (let at = 0; at < domain.length; at++) if (foldByte(name[start + at]) !== foldByte(domain[at])) return false;
  return true;
}

export function isBelow(name: Name, domain: Name): boolean {
  return name.length > domain.length && isWithin(name, domain);
}

export function commonAncestor(a: Name, b: Name): Name {
  let ancestor = a;
  while (!isWithin(b, ancestor)) ancestor = parentOf(ancestor);
  return ancestor;
}

export function wildcardOf(parent: Name): Name {
  const name = new Uint8Array(2 + parent.length);
  name[0] = 1;
  name[1] = ASTERISK;
  name.set(parent, 2);
  return name;
}

export function isWildcard(name: Name): boolean {
  return name[0] === 1 && name[1] === ASTERISK;
}

const startsOfA = new Uint8Array(MAX_LABELS);
const startsOfB = new Uint8Array(MAX_LABELS);

/** The canonical order (RFC 4034 §6.1): label by label from the root, without regard to case. */
export function compareNames(a: Name, b: Name): number {
  const labelsOfA = locateLabels(a, startsOfA);
  const labelsOfB = locateLabels(b, startsOfB);
  for (let i = labelsOfA - 1, j = labelsOfB - 1; i >= 0 && j >= 0; i--, j--) {
    const order = compareLabels(a, startsOfA[i], b, startsOfB[j]);
    if (order !== 0) return order;
  }
  return labelsOfA - labelsOfB;
}

/** Returns how many there are. */
function locateLabels(name: Name, starts: Uint8Array): number {
  let count = 0;
  for (let at = 0; name[at] !== 0; at += name[at] + 1) starts[count++] = at;
  return count;
}

function compareLabels(a: Name, startInA: number, b: Name, startInB: number): number {
  for (let at = 1; at <= a[startInA] && at <= b[startInB]; at++) {
    const order = foldByte(a[startInA + at]) - foldByte(b[startInB + at]);
    if (order !== 0) return order;
  }
  return a[startInA] - b[startInB];
}
