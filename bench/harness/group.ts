/** Servers that stay up side by side and take turns under load. One that waits for its turn uses next to no CPU. */
import { saturate, type Order, type Throughput, warm } from "./load.ts";
import type { Column } from "./report.ts";
import { interleave, type Series, type Settings } from "./rounds.ts";
import { queriesSeenBy, type Running, start, startUpstream } from "./running.ts";
import type { Server } from "./servers.ts";
import type { Tree } from "./signed.ts";

/** A shared host's speed changes from one second to the next, so turns at saturation are short and many. */
const TURN_SECONDS = 0.1;

export interface Member extends Pick<Server, "name" | "role"> {
  running: Running;
}

export interface ServerGroup extends AsyncDisposable {
  members: Member[];
  upstream: Running;
}

/** Each server answers `names` names from its cache by the time this returns. */
export async function startGroup(
  servers: Server[],
  names: number,
  { cores, seconds }: Settings,
  steadying?: number,
  order?: Order,
): Promise<ServerGroup> {
  await using stack = new AsyncDisposableStack();
  const upstream = stack.use(await startUpstream(cores.load));
  const members: Member[] = [];
  for (const server of servers) {
    const running = stack.use(await start(server, cores.server, upstream.port));
    await warm(
      running,
      upstream,
      { core: cores.load, seconds, names },
      (to, load) => saturate(to, load, order),
      steadying,
    );
    members.push({ name: server.name, role: server.role, running });
  }
  const owned = stack.move();
  return { members, upstream, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

export interface Saturation extends Throughput {
  /** Queries that reached the upstream. */
  misses: number;
}

/** Puts each member under `load` in short turns. */
export function takeTurns<Measured extends Member>(
  group: { members: Measured[]; upstream: Running | Tree },
  { rounds, seconds }: Settings,
  load: (server: Running, seconds: number, member: Measured) => Promise<Throughput>,
): Promise<Series<Saturation>[]> {
  const { upstream } = group;
  const queriesSeen = (): Promise<number> =>
    "queriesSeen" in upstream ? upstream.queriesSeen() : queriesSeenBy(upstream);
  return interleave(group.members, Math.ceil((rounds * seconds) / TURN_SECONDS), async (member) => {
    const before = await queriesSeen();
    const throughput = await load(member.running, TURN_SECONDS, member);
    return { ...throughput, misses: (await queriesSeen()) - before };
  });
}

export function saturateEach(
  group: ServerGroup,
  names: number,
  settings: Settings,
  order?: Order,
): Promise<Series<Saturation>[]> {
  return takeTurns(group, settings, (running, seconds) =>
    saturate(running, { core: settings.cores.load, seconds, names }, order),
  );
}

export const SATURATION: Column<Saturation>[] = [
  { title: "CPU µs/query", of: ({ cpuMicros }) => cpuMicros, decimals: 2, kind: "lower is better" },
  { title: "Queries/s", of: ({ perSecond }) => perSecond, kind: "higher is better" },
  { title: "Bad", of: ({ bad }) => bad, kind: "fault" },
  { title: "Lost", of: ({ lost }) => lost, kind: "fault" },
  { title: "Misses", of: ({ misses }) => misses, kind: "fault" },
];

/** For a load in which every query should reach the upstream. */
export const MISSES: Column<Saturation>[] = [
  SATURATION[0],
  { title: "Answered", of: ({ good }) => good, kind: "fault" },
  { title: "Sent upstream", of: ({ misses }) => misses, kind: "fault" },
  { title: "Bad or lost", of: ({ bad, lost }) => bad + lost, kind: "fault" },
];
