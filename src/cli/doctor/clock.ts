/** Certificates and signatures need the right time, and every query reads the clock. */
import { dlopen } from "bun:ffi";
import type { Host } from "../../system/host.ts";
import { type CheckResult, type Finding, ok, unreadable } from "./finding.ts";

const TIMEX_BYTES = 208;
/** What adjtimex(2) returns for a clock that is not synchronized. */
const TIME_ERROR = 5;
const SOURCES = "sys/devices/system/clocksource/clocksource0";
const SLOW_SOURCES = ["hpet", "acpi_pm", "jiffies"];

export function checkClock(host: Host, state: number = clockState()): Finding[] {
  return [
    { check: "clock", ...synchronization(state) },
    { check: "clock source", ...source(host) },
  ];
}

/** With every field zero, the call only reads. */
function clockState(): number {
  const { symbols } = dlopen("libc.so.6", { adjtimex: { args: ["ptr"], returns: "i32" } });
  return symbols.adjtimex(new Uint8Array(TIMEX_BYTES));
}

function synchronization(state: number): CheckResult {
  const now = new Date().toISOString();
  if (state < 0) return { status: "unknown", detail: `${now}; the kernel will not say if that is synchronized` };
  if (state !== TIME_ERROR) return ok(`${now}, synchronized`);
  const fix = "timedatectl set-ntp true, with a time server given by its address so that it needs no DNS";
  return { status: "warning", detail: `${now}, not synchronized; certificates fail when it is wrong`, fix };
}

function source(host: Host): CheckResult {
  const name = host.text(`${SOURCES}/current_clocksource`);
  if (name === undefined) return unreadable(`${SOURCES}/current_clocksource`);
  if (!SLOW_SOURCES.includes(name)) return ok(name);
  const fix = `if available_clocksource lists it: echo tsc > /${SOURCES}/current_clocksource`;
  return { status: "hint", detail: `${name}, which is slow to read or coarse`, fix };
}
