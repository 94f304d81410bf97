/** What a key may change. */
import { domainToASCII } from "node:url";
import { type Name, nameFromText, nameToText } from "../../wire/name.ts";

/** A name's labels in lower case. One of them may be `*`, which stands for one label or more. */
export type NamePattern = string[];

/** A limit that is `undefined` allows everything. */
export interface UpdateGrant {
  /** As written in `[keys]`. */
  id: string;
  names: NamePattern[] | undefined;
  types: number[] | undefined;
}

const WILDCARD = "*";

export function parseNamePattern(written: string): NamePattern {
  const text = written.trim();
  const labels = labelsOf(nameFromText(/[^ -~]/.test(text) ? domainToASCII(text) || text : text));
  const wild = labels.filter((label) => label.includes(WILDCARD));
  if (wild.length > 1 || wild.some((label) => label !== WILDCARD)) {
    throw new Error(`${JSON.stringify(written)} may have one '*', as a whole label, such as '_acme-challenge.*'`);
  }
  return labels;
}

export function grantsName({ names }: UpdateGrant, name: Name): boolean {
  const labels = labelsOf(name);
  return names?.some((pattern) => matches(pattern, labels)) ?? true;
}

export function grantsType({ types }: UpdateGrant, type: number): boolean {
  return types?.includes(type) ?? true;
}

function matches(pattern: NamePattern, labels: string[]): boolean {
  const wild = pattern.indexOf(WILDCARD);
  const extra = labels.length - pattern.length;
  if (wild === -1 ? extra !== 0 : extra < 0) return false;
  return pattern.every((label, at) => at === wild || label === labels[at < wild ? at : at + extra]);
}

function labelsOf(name: Name): string[] {
  const labels: string[] = [];
  for (let at = 0; name[at] !== 0; at += name[at] + 1) {
    labels.push(nameToText(Uint8Array.of(...name.subarray(at, at + name[at] + 1), 0)));
  }
  return labels;
}
