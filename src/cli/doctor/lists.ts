/** Whether the lists that have `refresh` are there, hold rules and are being renewed. */
import { existsSync } from "node:fs";
import { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import { dateOf } from "../../dnssec/dates.ts";
import { listSpecs } from "../../policy/blocking/load.ts";
import type { ListSpec } from "../../policy/lists/types.ts";
import { lastConfirmed, lastFailure } from "../../runtime/main/refresh/download-state.ts";
import { countRules } from "../update/list.ts";
import { type CheckResult, type Finding, ok } from "./finding.ts";

/** Leaves room for jitter and for the download itself. */
const OVERDUE_PERIODS = 2;
const FIX = "correct its url, or run `resolver lists update` to try now";

export function checkLists(config: Config): Finding[] {
  return listSpecs(config, new Problems("")).flatMap((spec) => {
    const { url, refresh } = config.lists[spec.name] ?? {};
    if (url === undefined || refresh === undefined || spec.files.length !== 1) return [];
    return { check: `list ${spec.name}`, ...checkList(spec, new URL(url), refresh, Object.keys(config.schedules)) };
  });
}

function checkList(spec: ListSpec, url: URL, periodMs: number, schedules: string[]): CheckResult {
  const [file] = spec.files;
  const failure = lastFailure(file);
  const why = failure === undefined ? "" : `; the last download failed: ${failure}`;
  const fault = (status: CheckResult["status"], detail: string): CheckResult => ({
    status,
    detail: detail + why,
    fix: FIX,
  });
  if (!existsSync(file)) return fault(failure === undefined ? "warning" : "problem", `${file} is missing`);
  const { loaded, errors } = countRules(spec, file, schedules);
  if (errors.length > 0) return fault("problem", errors.join("; "));
  if (loaded === 0) return fault("problem", `${file} holds no rules`);
  const confirmed = lastConfirmed(file, url);
  if (confirmed === undefined) return fault("warning", `${loaded} rules, not downloaded from this url`);
  const detail = `${loaded} rules, up to date at ${dateOf(Math.floor(confirmed / 1000))}`;
  if (failure !== undefined) return fault("warning", detail);
  return Date.now() - confirmed > OVERDUE_PERIODS * periodMs ? fault("warning", `${detail}, and overdue`) : ok(detail);
}
