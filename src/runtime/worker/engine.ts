/** The part of a worker that a reload replaces: the pipeline and what stands behind it. */
import { Prefetcher } from "../../cache/prefetch.ts";
import { Counters } from "../../observe/counters.ts";
import { blockCounter } from "../../observe/list-blocks.ts";
import type { Log } from "../../observe/log.ts";
import { openRecorder } from "../../observe/logs/recorder.ts";
import { type Tops, topsFor } from "../../observe/tops.ts";
import { Pipeline } from "../../pipeline/pipeline.ts";
import { buildStages } from "../../pipeline/stages.ts";
import type { OverridesInForce } from "../../policy/blocking/override-rules.ts";
import { PausedGroups } from "../../policy/blocking/pauses.ts";
import { KnownDevices } from "../../policy/devices/known.ts";
import { type Plugins, startPlugins } from "../../policy/plugins/start.ts";
import { Clock } from "../../system/clock.ts";
import { Deadlines } from "../../system/deadlines.ts";
import { Heartbeat } from "../../system/heartbeat.ts";
import { Forwarder } from "../../upstreams/forwarder.ts";
import { Zones } from "../../zones/zones.ts";
import type { Calls } from "../common/calls.ts";
import type { MainCalls, WorkerSetup } from "../common/messages.ts";
import { cachePartsOf } from "../common/shared.ts";
import { validating } from "../common/validation.ts";
import type { Plan } from "../main/plan/plan.ts";

/** This worker probes the upstreams and prefetches for all. */
const FIRST_WORKER = 1;
const BATCH_MS = 10;

export interface Engine {
  plan: Plan;
  pipeline: Pipeline;
  zones: Zones;
  devices: KnownDevices;
  paused: PausedGroups;
  overrides: OverridesInForce;
  tops: Tops | undefined;
  deadlines: Deadlines;
  forwarder: Forwarder;
  prefetcher: Prefetcher | undefined;
}

export interface EngineParts {
  number: number;
  main: Calls<MainCalls>;
  log: Log;
  /** The engine being replaced. If the upstreams are the same, their connections are kept. */
  previous?: Engine;
}

export function capacityOf({ config }: Plan): number {
  return Math.ceil(config.max_clients / config.workers);
}

export async function buildEngine(setup: WorkerSetup, parts: EngineParts): Promise<Engine> {
  const heartbeat = new Heartbeat(setup.shared.heartbeats[parts.number - 1]);
  return assemble(setup, await startPlugins(setup.plan.plugins, heartbeat, parts.log), parts);
}

/** Not async: a closure made in an async function keeps all that lives across an await, here every earlier engine. */
function assemble(setup: WorkerSetup, plugins: Plugins, { number, main, log, previous }: EngineParts): Engine {
  const { plan, shared } = setup;
  const { config, routing } = plan;
  const clock = new Clock(shared.clock);
  const isFirst = number === FIRST_WORKER;
  const zones = new Zones(setup.zones);
  const devices = new KnownDevices(setup.devices, (client) => main.ask("traceDevice", client));
  const cache = cachePartsOf(shared, number, clock);
  const deadlines = previous?.deadlines ?? new Deadlines(clock);
  const forwarder =
    previous !== undefined && sameUpstreams(previous.plan, plan)
      ? previous.forwarder
      : new Forwarder({
          config,
          routing,
          health: shared.health,
          probes: isFirst,
          secret: shared.cache.seed.join(),
          deadlines,
          clock,
          log,
        });
  const paused = new PausedGroups(plan.groups, setup.paused);
  const overrides = { current: setup.overrides };
  const { logs, recent } = shared;
  const recorder = openRecorder({ config, groups: plan.groups, logs, recent, worker: number, clock });
  const tops = topsFor(config, previous?.tops);
  const onStored = config.redis && inBatches((entries: Int32Array[]) => main.tell("share", entries));
  const parts = {
    ...cache,
    paused,
    overrides,
    onStored,
    onMatch: recorder?.onMatch,
    onBlock: blockCounter(shared.blocks, number),
    capacity: capacityOf(plan),
    upstreams: validating(forwarder, setup, { number, deadlines, log }),
    deadlines,
    zones,
    devices,
    plugins,
    clock,
    log,
  };
  const { resolver, misses } = buildStages(plan, parts);
  const counters = new Counters(shared.counters, number);
  const pipeline = new Pipeline(plan, {
    stages: resolver,
    zones,
    devices,
    submitUpdate: (request) => main.ask("update", request),
    observers: [recorder, tops].filter((observer) => observer !== undefined),
    abuse: shared.abuse,
    counters,
    clock,
    log,
  });
  const prefetches = isFirst && config.cache && config.cache_prefetch;
  const prefetcher = prefetches
    ? new Prefetcher({ ...cache, settings: config, sets: routing.sets, misses, clock })
    : undefined;
  return { plan, pipeline, zones, devices, paused, overrides, tops, deadlines, forwarder, prefetcher };
}

function sameUpstreams(a: Plan, b: Plan): boolean {
  return (
    Bun.deepEquals(a.routing, b.routing) && b.upstreamKeys.every((key) => Bun.deepEquals(a.config[key], b.config[key]))
  );
}

/** Gathers what comes within a few milliseconds, so that a busy worker sends few messages. */
function inBatches<Item>(send: (items: Item[]) => void): (item: Item) => void {
  const items: Item[] = [];
  return (item) => {
    if (items.push(item) === 1) setTimeout(() => send(items.splice(0)), BATCH_MS);
  };
}
