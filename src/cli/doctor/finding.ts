export interface Finding {
  check: string;
  /** A `problem` costs answers, a `warning` may, and a `hint` is optional tuning. */
  status: "ok" | "hint" | "warning" | "problem" | "unknown";
  detail: string;
  fix?: string;
  latencyMs?: number;
}

/** A finding, before it is given the name of its check. */
export type CheckResult = Omit<Finding, "check">;

export const ok = (detail: string): CheckResult => ({ status: "ok", detail });
export const unreadable = (path: string): CheckResult => ({ status: "unknown", detail: `cannot read /${path}` });
