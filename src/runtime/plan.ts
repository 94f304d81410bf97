/** The configuration and every file that it names, read and verified. Loading binds nothing and sends nothing. */
import { loadConfig } from "../config/load.ts";
import { Problems } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { loadServers } from "../upstreams/catalog/servers.ts";
import type { Server } from "../upstreams/server.ts";
import { findUser, type User } from "./privileges.ts";

/** Plain data, so that it can be sent to the workers. */
export interface Plan {
  file: string;
  config: Config;
  user: User | undefined;
  servers: Server[];
  warnings: string[];
}

/** Throws a `ConfigError` that holds every error found. */
export function loadPlan(file: string): Plan {
  const problems = new Problems(file);
  const config = loadConfig(problems);
  const { user_name: userName } = config;
  const plan: Plan = {
    file,
    config,
    user: userName ? problems.attempt("user_name", () => findUser(userName)) : undefined,
    servers: loadServers(config, problems),
    warnings: problems.warnings,
  };
  problems.throwIfAny();
  return plan;
}
