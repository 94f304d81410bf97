/** Prometheus's text format, version 0.0.4. */
import type { Latency } from "../observe/latency.ts";

export const EXPOSITION_TYPE = "text/plain; version=0.0.4; charset=utf-8";
const PREFIX = "resolver_";

type Labels = Record<string, string>;
export type Series<Value = number> = [Labels, Value][];

export function counter(name: string, help: string, series: Series | number): string {
  return family(name, "counter", help, samples(name, series));
}

export function gauge(name: string, help: string, series: Series | number): string {
  return family(name, "gauge", help, samples(name, series));
}

export function histogram(name: string, help: string, series: Series<Latency>): string {
  const lines = series.flatMap(([labels, { boundsMs, counts, sumMs }]) => {
    let total = 0;
    const buckets = counts.map((count, at) => {
      const le = at < boundsMs.length ? String(boundsMs[at] / 1000) : "+Inf";
      return sample(`${name}_bucket`, { ...labels, le }, (total += count));
    });
    return [...buckets, sample(`${name}_sum`, labels, sumMs / 1000), sample(`${name}_count`, labels, total)];
  });
  return family(name, "histogram", help, lines);
}

function family(name: string, type: string, help: string, lines: string[]): string {
  return [`# HELP ${PREFIX}${name} ${help}`, `# TYPE ${PREFIX}${name} ${type}`, ...lines, ""].join("\n");
}

function samples(name: string, series: Series | number): string[] {
  if (typeof series === "number") return [sample(name, {}, series)];
  return series.map(([labels, value]) => sample(name, labels, value));
}

function sample(name: string, labels: Labels, value: number): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}="${escaped(text)}"`);
  return `${PREFIX}${name}${pairs.length === 0 ? "" : `{${pairs.join()}}`} ${value}`;
}

function escaped(text: string): string {
  return text.replaceAll(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
}
