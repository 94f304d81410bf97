/** The filters that the configuration asks for, and the settings that contradict each other. */
import type { Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Stage } from "../../query/stage.ts";
import type { Deadlines } from "../../system/deadlines.ts";
import { RecordType } from "../../wire/types.ts";
import type { PolicyContext } from "../context.ts";
import { Dns64 } from "./dns64.ts";
import { HintFilter } from "./hints.ts";
import { Nat64Names } from "./nat64-names.ts";
import { Nat64Prefixes } from "./nat64-prefixes.ts";
import { RebindingGuard } from "./rebinding.ts";
import { TypeFilter } from "./type-filter.ts";

export function typeFilterStage({ config }: PolicyContext): Stage {
  const types = blockedTypes(config);
  return types.size > 0 && ((next) => new TypeFilter(types, next));
}

/** One stage for the names that DNS64 answers for, and one for the answers that it translates. */
export function dns64Stages(context: PolicyContext, deadlines: Deadlines): { names: Stage; answers: Stage } {
  const { config, restart } = context;
  if (!usesDns64(config)) return { names: false, answers: false };
  const prefixes = new Nat64Prefixes(context);
  return {
    names: (next) => new Nat64Names(prefixes, restart, next),
    answers: (next) => new Dns64({ prefixes, restart, deadlines, timeoutMs: config.timeout }, next),
  };
}

export function answerFilterStages({ config }: PolicyContext): Stage[] {
  const addressTypes = [RecordType.A, RecordType.AAAA].filter((type) => blockedTypes(config).has(type));
  return [
    config.block_rebinding && ((next) => new RebindingGuard(config, next)),
    // Inside the guard, which need not refuse an answer for a hint that the client will never see.
    addressTypes.length > 0 && ((next) => new HintFilter(addressTypes, next)),
  ];
}

export function checkFilters(config: Config, problems: Problems): void {
  const { prefix, resolver } = config.dns64;
  const types = blockedTypes(config);
  if (usesDns64(config) && (types.has(RecordType.A) || types.has(RecordType.AAAA))) {
    const setting = config.block_ipv6 ? "block_ipv6" : "blocked_query_types";
    problems.error("dns64", `needs both A and AAAA queries, which ${setting} prevents; remove one of the two settings`);
  }
  if (resolver.length > 0 && prefix.length > 0) problems.warn("dns64.resolver", "is not asked, since prefix is set");
  else if (resolver.length > 0 && config.offline_mode) problems.warn("dns64.resolver", "is not asked in offline_mode");
  if (config.rebinding_exceptions.length > 0 && !config.block_rebinding)
    problems.warn("rebinding_exceptions", "has no effect without block_rebinding = true");
}

function blockedTypes(config: Config): Set<number> {
  return new Set([...config.blocked_query_types, ...(config.block_ipv6 ? [RecordType.AAAA] : [])]);
}

function usesDns64({ dns64, offline_mode }: Config): boolean {
  return dns64.prefix.length > 0 || (dns64.resolver.length > 0 && !offline_mode);
}
