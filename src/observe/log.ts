/** The application log. */

/** The numbers are those of `log_level`. */
export enum Level {
  Debug = 0,
  Info = 1,
  Notice = 2,
  Warning = 3,
  Error = 4,
}

export type LogSink = (level: Level, message: string) => void;

export class Log {
  constructor(
    readonly write: LogSink,
    public least: Level = Level.Debug,
  ) {}

  info(message: string): void {
    this.#log(Level.Info, message);
  }

  notice(message: string): void {
    this.#log(Level.Notice, message);
  }

  warn(message: string): void {
    this.#log(Level.Warning, message);
  }

  error(message: string): void {
    this.#log(Level.Error, message);
  }

  #log(level: Level, message: string): void {
    if (level >= this.least) this.write(level, message);
  }
}
