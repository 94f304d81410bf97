/** How other programs write times, paths and the sources of lists. */
import { isAbsolute } from "node:path";
import type { Setting } from "./setting.ts";

export const YEAR = 365 * 86_400;
const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const TERM = /(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/g;

/** A Go duration. A bare integer is minutes. */
export function milliseconds(setting: Setting, fallback: string): number {
  const text = setting.word(fallback).replace(/^-?\d+$/, "$&m");
  const terms = [...text.matchAll(TERM)];
  if (terms.length === 0 || !/^-?$/.test(text.replace(TERM, ""))) {
    throw setting.error("expected a duration, such as 200ms or 1h30m");
  }
  const sum = terms.reduce((total, [, amount, unit]) => total + Number(amount) * UNIT_MS[unit], 0);
  return Math.round(text.startsWith("-") ? -sum : sum);
}

export function seconds(setting: Setting, fallback: string): number {
  return setting.clamp(Math.round(milliseconds(setting, fallback) / 1000), 0, YEAR);
}

export function pathOf(setting: Setting): string {
  const path = setting.text().replace(/^file:\/\//, "");
  if (!isAbsolute(path)) setting.changed("a relative path now starts from the folder of resolver.toml");
  return path;
}

export function certificateOf(cert: Setting, key: Setting): Record<"cert_file" | "cert_key_file", string> {
  return { cert_file: pathOf(cert), cert_key_file: pathOf(key) };
}

export function sourceKind(source: Setting): "inline" | "url" | "file" {
  if (source.text().includes("\n")) return "inline";
  return source.text().startsWith("http") ? "url" : "file";
}
