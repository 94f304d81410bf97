/** Samples as Markdown tables. */
import type { Series } from "./rounds.ts";

export interface Column<Sample> {
  title: string;
  of: (sample: Sample) => number;
  decimals?: number;
  /** A figure is shown as its median and compared with the peers. A fault is summed, since a median would hide it. */
  kind: "lower is better" | "higher is better" | "fault";
}

export function markdownTable(titles: string[], rows: string[][]): string {
  return [titles, titles.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function figure<Sample>({ samples }: Series<Sample>, { of, kind, decimals = 0 }: Column<Sample>): string {
  const values = samples.map(of);
  const value = kind === "fault" ? values.reduce((sum, each) => sum + each) : median(values);
  return value.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** The best peer is chosen afresh for each column and round, so noise counts in the peers' favour. */
function ratio<Sample>(subject: Series<Sample>, peers: Series<Sample>[], { of, kind }: Column<Sample>): string {
  if (kind === "fault") return "";
  const best = kind === "lower is better" ? Math.min : Math.max;
  const ratios = subject.samples.map((own, round) => of(own) / best(...peers.map(({ samples }) => of(samples[round]))));
  return `${median(ratios).toFixed(2)} (${Math.min(...ratios).toFixed(2)}–${Math.max(...ratios).toFixed(2)})`;
}

/** A row of figures for each server, then each subject's ratios to the best peer, and to the floor if there is one. */
export function comparison<Sample>(heading: string, series: Series<Sample>[], columns: Column<Sample>[]): string {
  const peers = series.filter(({ role }) => role === "peer");
  const subjects = series.filter(({ role }) => role === "subject");
  const floors = series.filter(({ role }) => role === "floor");
  const rows = [
    ...series.map((each) => [each.name, ...columns.map((column) => figure(each, column))]),
    ...[peers, floors]
      .filter(({ length }) => length > 0)
      .flatMap((others) =>
        subjects.map((each) => [
          `**${each.name} ÷ ${others.length === 1 ? others[0].name : "best peer"}**`,
          ...columns.map((column) => ratio(each, others, column)),
        ]),
      ),
  ];
  return `### ${heading}\n\n${markdownTable(["Server", ...columns.map(({ title }) => title)], rows)}`;
}

/** A row of figures for each server, where there is nothing to compare them with. */
export function figures<Sample>(heading: string, series: Series<Sample>[], columns: Column<Sample>[]): string {
  const rows = series.map((each) => [each.name, ...columns.map((column) => figure(each, column))]);
  return `### ${heading}\n\n${markdownTable(["Server", ...columns.map(({ title }) => title)], rows)}`;
}
