/** The configuration and every file that it names, read and verified. Loading binds nothing and sends nothing. */
import { loadConfig } from "../config/load.ts";
import { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { loadServers } from "../upstreams/catalog/servers.ts";
import { loopIn } from "../upstreams/loops.ts";
import { Routes, type Routing } from "../upstreams/routes.ts";
import { findUser, type User } from "./privileges.ts";
import { checkStateDirectory } from "./state.ts";

/** Plain data, so that it can be sent to the workers. */
export interface Plan {
  file: string;
  config: Config;
  user: User | undefined;
  routing: Routing;
  warnings: string[];
}

/** Throws a `ConfigError` that holds every error found. */
export async function loadPlan(file: string): Promise<Plan> {
  const problems = new Problems(file);
  const config = loadConfig(problems);
  const { user_name: userName, state_dir: stateDirectory } = config;
  const { routing } = new Routes(loadServers(config, problems), config, problems);
  const loop = loopIn(routing.servers.values(), config.listen_addresses);
  if (loop !== undefined) problems.error("listen_addresses", loop);
  if (stateDirectory !== undefined) problems.attempt("state_dir", () => checkStateDirectory(stateDirectory));
  const plan: Plan = {
    file,
    config,
    user: userName ? problems.attempt("user_name", () => findUser(userName)) : undefined,
    routing,
    warnings: problems.warnings,
  };
  problems.throwIfAny();
  return plan;
}
