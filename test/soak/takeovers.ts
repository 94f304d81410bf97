/** Takeovers under concurrent updates, in a resolver of their own: a new process would hide the other's growth. */
import { startSuccession, startWriters } from "../support/takeover.ts";

const WRITERS = 8;
const PAUSE_MS = { update: 200, takeover: 5000 };
/** Keeps the zone well under its limit. The next round starts with an empty one. */
const TAKEOVERS_A_ROUND = 10;

export async function takeOverUnderUpdates(running) {
  await using server = await startSuccession("workers = 2\nstate_dir = 'state'");
  await using writers = startWriters(server, WRITERS, PAUSE_MS.update);
  for (let left = TAKEOVERS_A_ROUND; left > 0 && running(); left--) {
    await Bun.sleep(PAUSE_MS.takeover);
    await server.takeOver();
    await writers.progress();
    const lost = await writers.lost();
    if (lost.length > 0) throw new Error(`${lost.length} acknowledged updates are lost, such as ${lost[0]}`);
  }
}
