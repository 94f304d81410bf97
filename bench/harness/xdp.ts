/** The resolver with `[xdp]`, and proof that the load went that way. */
import type { Member } from "./group.ts";
import { type Ports, resolver, type Server } from "./servers.ts";
import { framesAt } from "./veth.ts";

const LEAST_PERCENT = 90;

/** It must be started over veth. */
export function withXdp(name: string, toml: (ports: Ports) => string = () => ""): Server {
  return { ...resolver(name, (ports) => `${toml(ports)}\n[xdp]\ninterfaces = ['${ports.link?.device}']`), xdp: true };
}

/** Fails if a server with XDP got too much of the load through its socket. `notes` say how much XDP carried. */
export async function confirmingXdp<Result>(
  members: Member[],
  measure: () => Promise<Result>,
): Promise<{ result: Result; notes: string[] }> {
  const watched = members.flatMap(({ name, running: { link, xdp } }) => (link && xdp ? [{ name, link }] : []));
  const before = await Promise.all(watched.map(({ link }) => framesAt(link)));
  const result = await measure();
  const after = await Promise.all(watched.map(({ link }) => framesAt(link)));
  const notes = watched.map(({ name }, at) => {
    const percent = (100 * (after[at].byXdp - before[at].byXdp)) / (after[at].delivered - before[at].delivered);
    const note = `XDP carried ${percent.toFixed(1)}% of the packets for '${name}'`;
    if (!(percent >= LEAST_PERCENT)) throw new Error(`${note}, and its row needs ${LEAST_PERCENT}%`);
    return `${note}.`;
  });
  return { result, notes };
}
