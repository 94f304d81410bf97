/** The terminal, taken over until the process ends. */
import type { Size } from "./frame.ts";

/** The alternate screen, with no cursor and no wrapping. */
const ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const HOME = "\x1b[H";
const CLEAR_LINE = "\x1b[2K";
const CLEAR_BELOW = "\x1b[J";
/** In raw mode, Ctrl-C and Ctrl-D arrive as keys. */
const QUIT_KEYS = ["q", "Q", "\x03", "\x04"];

/** Returns the function that draws. A key to quit, or a signal, ends the process and gives the terminal back. */
export function takeScreen(render: (size: Size) => string[]): () => void {
  const { stdin, stdout } = process;
  const quit = (): never => process.exit(0);
  const draw = (): void => {
    // A serial console reports no size.
    const size = { columns: stdout.columns || 80, rows: stdout.rows || 24 };
    const lines = render(size).map((line) => CLEAR_LINE + line);
    stdout.write(HOME + lines.join("\r\n") + (lines.length < size.rows ? `\r\n${CLEAR_BELOW}` : ""));
  };
  process.on("exit", () => {
    stdout.write(LEAVE);
    if (stdin.isTTY) stdin.setRawMode(false);
  });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"]) process.on(signal, quit);
  if (stdin.isTTY) stdin.setRawMode(true).on("data", (keys) => QUIT_KEYS.some((key) => keys.includes(key)) && quit());
  stdout.on("resize", draw).write(ENTER);
  return draw;
}
