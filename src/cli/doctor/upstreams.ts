/** Whether the configuration loads, and how its upstreams answer. */
import { loadConfig, Secrets } from "../../config/load.ts";
import { ConfigError, Problems } from "../../config/problems.ts";
import type { Config } from "../../config/schema.ts";
import type { Anchor } from "../../dnssec/anchors.ts";
import { loadGroups } from "../../policy/blocking/load.ts";
import { loadRules } from "../../policy/rules/load.ts";
import { loadAnchors } from "../../runtime/common/anchors.ts";
import { savedPoints } from "../../runtime/main/rollover/file.ts";
import { learnedAnchors } from "../../runtime/main/rollover/replan.ts";
import { messageOf } from "../../system/errors.ts";
import { loadServers } from "../../upstreams/catalog/servers.ts";
import { ROOT_QUERY } from "../../upstreams/net/keepalive.ts";
import { defaultNames, Routes } from "../../upstreams/routes.ts";
import type { Server } from "../../upstreams/server.ts";
import type { Transport } from "../../upstreams/transport.ts";
import { Rcode, rcodeOf } from "../../wire/header.ts";
import { withTransport } from "../server.ts";
import { RootCheck } from "./dnssec.ts";
import { type CheckResult, type Finding, ok } from "./finding.ts";

/** The first includes the time to connect, so the fastest is reported. */
const PROBES = 3;
const SERVERS_AT_ONCE = 32;
const SLOW_MS = 200;

interface Upstream {
  server: Server;
  /** One that serves only some domains may well refuse a question about the root. */
  general: boolean;
  /** Whether its answers are validated from the root when validation is on. */
  needsSignatures: boolean;
}

interface Setup {
  finding: Finding;
  config?: Config;
  servers: Upstream[];
  anchors: Anchor[];
}

/** The host is worth checking even without a good configuration, so this does not throw. */
export function readSetup(configFile: () => string): Setup {
  const check = "configuration";
  try {
    const problems = new Problems(configFile());
    const config = loadConfig(problems, Secrets.all);
    const routes = new Routes(loadServers(config, problems), config, problems);
    // Groups and rules add the servers that they name to the routes.
    loadGroups(config, routes, problems);
    loadRules(config, routes, problems);
    const stated = loadAnchors(config, problems);
    const anchors = config.state_dir === undefined ? stated : learnedAnchors(stated, savedPoints(config.state_dir));
    problems.throwIfAny();
    const general = defaultNames(routes.routing);
    const { sets, generalSets } = routes.routing;
    const validated = [...generalSets].flatMap((set) => sets.get(set) ?? []).flat();
    const servers = [...routes.routing.servers.values()].map((server) => ({
      server,
      general: general.includes(server.name),
      needsSignatures: validated.includes(server.name),
    }));
    return { finding: { check, ...ok(problems.configFile) }, config, servers, anchors };
  } catch (error) {
    const detail = error instanceof ConfigError ? error.errors.join("; ") : messageOf(error);
    const fix = "correct that, and run this again to have the upstreams checked";
    return { finding: { check, status: "problem", detail, fix }, servers: [], anchors: [] };
  }
}

export async function checkUpstreams(upstreams: Upstream[], config: Config, anchors: Anchor[]): Promise<Finding[]> {
  if (config.offline_mode) return [{ check: "upstreams", ...ok("not asked, because of offline_mode") }];
  const findings: Finding[] = [];
  const root = upstreams.some(({ needsSignatures }) => needsSignatures) ? RootCheck.of(anchors, config) : undefined;
  const waiting = upstreams.entries();
  const work = async (): Promise<void> => {
    for (const [at, { server, general, needsSignatures }] of waiting) {
      const probing = withTransport(server, config, async (transport) => {
        const result = await probe(transport, config.timeout, general);
        if (needsSignatures) await root?.askThrough(server.name, transport);
        return result;
      });
      findings[at] = { check: `upstream ${server.name}`, ...(await probing.catch(unreachable)) };
    }
  };
  await Promise.all(Array.from({ length: SERVERS_AT_ONCE }, work));
  return [...findings, ...(root?.findings ?? [])];
}

/** Rejects if nothing comes back. */
async function probe(transport: Transport, timeoutMs: number, general: boolean): Promise<CheckResult> {
  const times: number[] = [];
  let failure: unknown;
  for (let sent = 0; sent < PROBES; sent++) {
    const start = performance.now();
    try {
      const rcode = rcodeOf(await transport.exchange(ROOT_QUERY, timeoutMs));
      if (general && rcode !== Rcode.NoError) {
        const detail = `replies ${(Rcode[rcode] ?? `code ${rcode}`).toUpperCase()}`;
        return { status: "problem", detail, fix: "have it resolve names for this host, or choose another server" };
      }
      times.push(performance.now() - start);
    } catch (error) {
      failure = error;
    }
  }
  if (times.length === 0) throw failure;
  const latencyMs = Number(Math.min(...times).toFixed(1));
  const detail = `${latencyMs} ms, ${times.length} of ${PROBES} answered`;
  if (times.length === PROBES && latencyMs < SLOW_MS) return { ...ok(detail), latencyMs };
  return { status: "warning", detail, latencyMs, fix: "choose a nearer server, or raise `timeout`" };
}

function unreachable(error: unknown): CheckResult {
  const fix = "check its address or stamp, the firewall and the clock, or choose another server";
  return { status: "problem", detail: messageOf(error), fix };
}
