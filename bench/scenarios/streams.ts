/** Cache hits over TCP, DoT and DoH, on connections that are already open. */
import { join } from "node:path";
import { SATURATION, type Saturation, startGroup, takeTurns } from "../harness/group.ts";
import { stream, type Transport, warm } from "../harness/load.ts";
import { outputOf, scratchFolder } from "../harness/processes.ts";
import { comparison } from "../harness/report.ts";
import type { Scenario, Series } from "../harness/rounds.ts";
import { dnsdist, type Ports, resolver, type Server } from "../harness/servers.ts";

/** Few, since dnsdist caches answers apart for TCP, and is slow to fetch them that way. */
const NAMES = 1000;
/** Queries in flight on each connection. Pipelining lets a server share system calls among them; a stub seldom does it. */
const DEPTHS = [1, 8];
const MAX_DEPTH = Math.max(...DEPTHS);

const TRANSPORTS: { title: string; transport: Transport }[] = [
  { title: "TCP", transport: "tcp" },
  { title: "DoT", transport: "dot" },
  { title: "DoH (HTTP/2, POST)", transport: "doh" },
];

async function serversWithCertificate(): Promise<Server[]> {
  const folder = scratchFolder();
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 90 -subj /CN=localhost";
  await outputOf(["openssl", ...request.split(" "), "-out", cert, "-keyout", key]);

  const table = (name: string, port: number): string =>
    `[${name}]\nlisten_addresses = ['127.0.0.1:${port}']\ncert_file = '${cert}'\ncert_key_file = '${key}'\n`;
  const pipelining = `{ maxInFlight = ${MAX_DEPTH} }`;
  const lua = ({ port, dotPort, dohPort }: Ports): string => `
    setLocal("127.0.0.1:${port}", ${pipelining})
    addTLSLocal("127.0.0.1:${dotPort}", "${cert}", "${key}", ${pipelining})
    addDOHLocal("127.0.0.1:${dohPort}", "${cert}", "${key}", "/dns-query")`;
  return [
    resolver("resolver", ({ dotPort, dohPort }) => table("local_dot", dotPort) + table("local_doh", dohPort)),
    dnsdist("dnsdist", lua),
  ];
}

export const streams: Scenario = async (settings) => {
  await using group = await startGroup(await serversWithCertificate(), NAMES, settings);
  const shared = { ...settings, seconds: settings.seconds / DEPTHS.length };
  const sections = [`## Cache hits on ${NAMES.toLocaleString("en-US")} names over 16 open connections`];
  const series: Series<Saturation>[] = [];
  for (const { title, transport } of TRANSPORTS) {
    const load = { core: settings.cores.load, seconds: shared.seconds, names: NAMES, transport };
    for (const { running } of group.members) {
      await warm(running, group.upstream, load, (server, { seconds }) =>
        stream(server, { ...load, depth: MAX_DEPTH, seconds }),
      );
    }
    for (const depth of DEPTHS) {
      const measured = await takeTurns(group, shared, (running, seconds) =>
        stream(running, { ...load, depth, seconds }),
      );
      const heading = `${title}, ${depth} in flight on each`;
      sections.push(comparison(heading, measured, SATURATION));
      series.push(...measured.map((each) => ({ ...each, name: `${each.name}: ${heading}` })));
    }
  }
  return { markdown: sections.join("\n\n"), series };
};
