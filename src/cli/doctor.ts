import { join } from "node:path";
import { isOpenWithoutLimit, OPEN_RESOLVER } from "../config/exposure.ts";
import { Host } from "../system/host.ts";
import { type Command, parse, UsageError } from "./command.ts";
import { checkClock } from "./doctor/clock.ts";
import type { Finding } from "./doctor/finding.ts";
import { checkKernel } from "./doctor/kernel.ts";
import { checkLists } from "./doctor/lists.ts";
import { checkPort } from "./doctor/port.ts";
import { checkUpstreams, readSetup } from "./doctor/upstreams.ts";
import { checkXdp } from "./doctor/xdp.ts";
import { print, printJson } from "./print.ts";

const FORMAT_VERSION = 1;

export const command: Command = {
  usage: `Usage: resolver doctor [--json] [--root FOLDER] [--config FILE]

Checks this host and asks each upstream, changes nothing, and prints the fix for what it finds.
Exits with 1 if there is a problem. Run it as root to see other users' processes and tracked connections.

  --json          Print JSON
  --root FOLDER   Read proc and sys from there, as in a container that has the host's mounted`,

  async run(args) {
    const options = { json: { type: "boolean" }, root: { type: "string", default: "/" } } as const;
    const { values, positionals, configFile } = parse(args, options);
    if (positionals.length > 0) throw new UsageError(`unexpected argument '${positionals[0]}'`);
    const host = new Host(values.root);
    if (host.list("proc").length === 0) throw new UsageError(`there is nothing in ${join(values.root, "proc")}`);

    const { config, servers, anchors, finding } = readSetup(configFile);
    const findings = [finding, checkPort(host, config?.listen_addresses), ...checkKernel(host), ...checkClock(host)];
    findings.push(...checkXdp(host, config?.xdp.interfaces ?? []));
    if (config && isOpenWithoutLimit(config)) findings.push({ check: "access", status: "warning", ...OPEN_RESOLVER });
    if (config !== undefined) findings.push(...checkLists(config), ...(await checkUpstreams(servers, config, anchors)));
    if (values.json) printJson({ version: FORMAT_VERSION, findings });
    else printFindings(findings);
    if (findings.some(({ status }) => status === "problem")) process.exitCode = 1;
  },
};

function printFindings(findings: Finding[]): void {
  const width = Math.max(...findings.map(({ check }) => check.length));
  const row = (status: string, check: string, text: string): void =>
    print(`${status.padEnd("problem".length)}  ${check.padEnd(width)}  ${text}`);
  for (const { status, check, detail, fix } of findings) {
    row(status, check, detail);
    if (fix !== undefined) row("", "", `fix: ${fix}`);
  }
}
