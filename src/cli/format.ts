/** Numbers as people read them. NaN stands for a figure that is not known. */

const UNKNOWN = "-";
const BARS = "▁▂▃▄▅▆▇█";

export function count(value: number): string {
  return Number.isNaN(value) ? UNKNOWN : value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export function percent(ratio: number): string {
  return Number.isNaN(ratio) ? UNKNOWN : `${(100 * ratio).toFixed(1)}%`;
}

export function milliseconds(value: number): string {
  return Number.isNaN(value) ? UNKNOWN : `${value.toFixed(value < 10 ? 2 : 0)} ms`;
}

/** The two largest units, such as `1h 30m`. */
export function duration(seconds: number): string {
  const whole = Math.round(seconds);
  const parts = Object.entries({ d: whole / 86_400, h: (whole / 3600) % 24, m: (whole / 60) % 60, s: whole % 60 });
  const first = parts.findIndex(([, amount]) => amount >= 1);
  if (first < 0) return "0s";
  const shown = parts.slice(first, first + 2).filter(([, amount]) => amount >= 1);
  return shown.map(([unit, amount]) => Math.floor(amount) + unit).join(" ");
}

/** The last `width` values. A full bar is `ceiling`, or else the largest of them. */
export function sparkline(values: number[], width: number, ceiling?: number): string {
  const shown = values.slice(Math.max(0, values.length - width));
  const full = ceiling ?? (Math.max(0, ...shown.filter(Number.isFinite)) || 1);
  const bar = (value: number): string => BARS[Math.round(Math.min(1, Math.max(0, value / full)) * (BARS.length - 1))];
  return shown.map((value) => (Number.isNaN(value) ? " " : bar(value))).join("");
}
