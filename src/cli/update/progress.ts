const REDRAW_MS = 100;
const CLEAR_LINE = "\r\x1b[K";
const KIB = 1 << 10;
const MIB = 1 << 20;

export function formatSize(bytes: number): string {
  return bytes < MIB ? `${Math.ceil(bytes / KIB)} KiB` : `${Number((bytes / MIB).toFixed(1))} MiB`;
}

/** One line on a terminal, redrawn in place and cleared at the end. Pipes and logs get nothing. */
export class Progress implements Disposable {
  #drawnAt = -Infinity;

  /** `total` is 0 when it is not known. */
  constructor(
    private readonly label: string,
    private readonly total: number,
  ) {}

  show(bytes: number): void {
    if (performance.now() - this.#drawnAt < REDRAW_MS) return;
    this.#drawnAt = performance.now();
    const share = this.total > 0 ? ` of ${formatSize(this.total)} (${Math.floor((100 * bytes) / this.total)}%)` : "";
    draw(`${this.label}: ${formatSize(bytes)}${share}`);
  }

  [Symbol.dispose](): void {
    draw("");
  }
}

function draw(line: string): void {
  if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE + line);
}
