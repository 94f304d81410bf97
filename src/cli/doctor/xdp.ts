/** How each interface in `[xdp]` is attached, or why it could not be. */
import { readCards } from "../../listeners/xdp/card.ts";
import { faultIn, OTHER_PROGRAM } from "../../listeners/xdp/faults.ts";
import { readNotice } from "../../listeners/xdp/notice.ts";
import type { Host } from "../../system/host.ts";
import { type Finding, ok } from "./finding.ts";

export function checkXdp(host: Host, interfaces: string[]): Finding[] {
  return interfaces.map((name): Finding => {
    const check = `XDP on ${name}`;
    const cards = readCards();
    const fault = faultIn(name, cards);
    if (fault !== undefined) return { check, status: "problem", ...fault };
    if (!cards.some((card) => card.name === name && card.hasXdpProgram))
      return { check, status: "unknown", detail: "not attached; the mode is chosen when the resolver starts" };
    const description = readNotice(host, name);
    return description === undefined ? { check, status: "problem", ...OTHER_PROGRAM } : { check, ...ok(description) };
  });
}
