/** Medians as an SVG bar chart. It brings its own background, so that it reads the same on light and dark pages. */
import { median } from "./report.ts";
import type { Series } from "./rounds.ts";

const MARGIN = 16;
const TITLE_HEIGHT = 44;
const ROW_HEIGHT = 28;
const BAR_HEIGHT = 18;
const BASELINE = 14;
const GAP = 8;
const LETTER_WIDTH = 7.5;
const LONGEST_BAR = 380;
const VALUE_WIDTH = 48;
const COLOURS = { subject: "#1f6feb", peer: "#6e7781", floor: "#afb8c1" };

export interface Panel {
  title: string;
  bars: { name: string; role: Series<unknown>["role"]; value: number }[];
}

export function cpuPanel(title: string, series: Series<{ cpuMicros: number }>[]): Panel {
  const bars = series.map(({ name, role, samples }) => ({
    name,
    role,
    value: median(samples.map(({ cpuMicros }) => cpuMicros)),
  }));
  return { title: `${title}: CPU µs each (lower is better)`, bars: bars.toSorted((a, b) => a.value - b.value) };
}

const heightOf = (panels: Panel[]): number =>
  panels.reduce((sum, { bars }) => sum + TITLE_HEIGHT + bars.length * ROW_HEIGHT, 0);

/** One panel under another, all to one scale. */
export function barChart(panels: Panel[]): string {
  const all = panels.flatMap(({ bars }) => bars);
  const left = Math.ceil(MARGIN + LETTER_WIDTH * Math.max(...all.map(({ name }) => name.length)) + GAP);
  const scale = LONGEST_BAR / Math.max(...all.map(({ value }) => value));
  const parts = panels.flatMap(({ title, bars }, index) => {
    const above = heightOf(panels.slice(0, index));
    const rows = bars.map(({ name, role, value }, row) => {
      const [top, length] = [above + TITLE_HEIGHT + row * ROW_HEIGHT, Math.round(value * scale)];
      return `  <text x="${left - GAP}" y="${top + BASELINE}" text-anchor="end">${Bun.escapeHTML(name)}</text>
  <rect x="${left}" y="${top}" width="${length}" height="${BAR_HEIGHT}" fill="${COLOURS[role]}"/>
  <text x="${left + length + GAP}" y="${top + BASELINE}">${value.toFixed(2)}</text>`;
    });
    const heading = `  <text x="${MARGIN}" y="${above + MARGIN + BASELINE}" font-weight="bold">${Bun.escapeHTML(title)}</text>`;
    return [heading, ...rows];
  });
  const size = `width="${left + LONGEST_BAR + VALUE_WIDTH + MARGIN}" height="${heightOf(panels) + GAP}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
  <title>${Bun.escapeHTML(panels.map(({ title }) => title).join(". "))}</title>
  <rect ${size} rx="6" fill="#f6f8fa"/>
${parts.join("\n")}
</svg>
`;
}
