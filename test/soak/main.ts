/** The soak: see docs/internals/testing.md. */
import { copyFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { testCertificates } from "../support/certificates.ts";
import { query, times } from "../support/dns.ts";
import { freePort } from "../support/harness.ts";
import { startBinary } from "../support/resolver.ts";
import { connectors, sendGarbage } from "./clients.ts";
import { below, faultIn, listFile, nextQuestion, zoneFile } from "./names.ts";
import { takeOverUnderUpdates } from "./takeovers.ts";
import { startUpstreams } from "./upstreams.ts";
import { growthIn, typical, usageOf } from "./usage.ts";

const MINUTE = 60_000;
const WARM_UP_MINUTES = 2;
const CLIENTS_PER_LISTENER = 4;
const PAUSE_MS = { query: 40, garbage: 300, reload: 3000, upstream: 4000, sample: 1000 };
const MAX_QUERIES_PER_CONNECTION = 200;
const LOST_AFTER_MS = 8000;
const MAX_FAULTS = 20;

async function startServer(upstreams) {
  const { ca, cert, key } = testCertificates();
  const ports = { dot: await freePort(), doh: await freePort(), doq: await freePort() };
  const listeners = Object.entries(ports).map(
    ([kind, port]) =>
      `[local_${kind}]\nlisten_addresses = ['127.0.0.1:${port}']\ncert_file = 'cert.pem'\ncert_key_file = 'key.pem'`,
  );
  const toml = `
    workers = 2
    cache_size = 2048
    blocked_query_response = 'refused'
    [lists.ads]
    files = ['ads.txt']
    [[zone]]
    origin = 'home.example'
    file = 'home.zone'
    ${listeners.join("\n")}
    ${upstreams.toml}`;
  const files = { "ca.pem": ca, "cert.pem": cert, "key.pem": key, "ads.txt": listFile(0), "home.zone": zoneFile() };
  // A copy, so that a build meanwhile does no harm.
  const wrap = ([binary, ...args], folder) => (copyFileSync(binary, folder.path("bin")), [folder.path("bin"), ...args]);
  const server = await startBinary(toml, [], { files, wrap });
  return Object.assign(server, { ports: { ...ports, plain: server.port } });
}

function inTime(promise) {
  const late = Promise.withResolvers();
  const timer = setTimeout(() => late.reject(new Error("no reply in time")), LOST_AFTER_MS);
  return Promise.race([promise, late.promise]).finally(() => clearTimeout(timer));
}

/** Returns the faults that it saw. */
async function soak(minutes) {
  using upstreams = await startUpstreams();
  await using server = await startServer(upstreams);
  const ways = Object.entries(connectors(server.ports));
  const answered = Object.fromEntries(ways.map(([way]) => [way, 0]));
  const faults = [];
  const samples = [];
  let reloads = 0;
  const start = performance.now();
  const elapsed = () => (performance.now() - start) / MINUTE;
  const running = () => elapsed() < minutes && faults.length < MAX_FAULTS;
  const fail = (what, why) => faults.push(`at ${(elapsed() * 60).toFixed(1)} s, ${what}: ${why}`);

  async function repeat(what, pause, action) {
    while (running()) {
      await Promise.try(action).catch((error) => fail(what, String(error).split("\n")[0]));
      await Bun.sleep(pause);
    }
  }

  async function converse(way, connect) {
    using connection = await inTime(connect());
    for (let left = 1 + below(MAX_QUERIES_PER_CONNECTION); left > 0 && running(); left--) {
      const question = nextQuestion();
      const message = query(question.name);
      const reply = await inTime(connection.send(message));
      if (!reply) throw new Error(`no reply for ${question.name}`);
      const fault = faultIn(reply, message, question);
      if (fault) fail(way, fault);
      else answered[way]++;
      await Bun.sleep(PAUSE_MS.query);
    }
  }

  async function reload() {
    server.folder.write("ads.txt", listFile(++reloads));
    server.child.kill("SIGHUP");
    const inForce = async () => (await server.ask(`edition${reloads}.example`)).rcode === "REFUSED";
    for (let tries = 0; tries < 100; tries++) {
      if (await inForce()) return;
      await Bun.sleep(100);
    }
    throw new Error("the new list is not in force");
  }

  const print = (cells) => console.log(cells.map((cell) => String(cell).padStart(9)).join(""));
  function report() {
    const usage = ["megabytes", "descriptors"].map((key) => typical(samples.slice(-60), key));
    print([elapsed().toFixed(1), ...Object.values(answered), reloads, faults.length, ...usage]);
  }

  print(["minute", ...Object.keys(answered), "reloads", "faults", "MB", "fds"]);
  const reporter = setInterval(() => running() && report(), MINUTE);
  await Promise.all([
    ...ways.flatMap(([way, connect]) =>
      times(CLIENTS_PER_LISTENER, () => repeat(way, PAUSE_MS.query, () => converse(way, connect))),
    ),
    repeat("garbage", PAUSE_MS.garbage, () => sendGarbage(server.ports)),
    repeat("reload", PAUSE_MS.reload, reload),
    repeat("takeovers", PAUSE_MS.reload, () => takeOverUnderUpdates(running)),
    repeat("upstreams", PAUSE_MS.upstream, () => upstreams.step()),
    repeat("usage", PAUSE_MS.sample, () => samples.push({ minute: elapsed(), ...usageOf(server.child.pid) })),
  ]);
  clearInterval(reporter);
  report();

  if (minutes > WARM_UP_MINUTES) faults.push(...growthIn(samples.filter(({ minute }) => minute > WARM_UP_MINUTES)));
  else console.log(`Growth is not judged: warm-up takes ${WARM_UP_MINUTES} minutes.`);
  const status = await server.stop();
  if (status !== 0) fail("stopping", `exit status ${status}`);
  if (faults.length > 0) console.error(`The log ends:\n${server.output().split("\n").slice(-40).join("\n")}`);
  return faults;
}

const minutes = Number(parseArgs({ options: { minutes: { type: "string", default: "10" } } }).values.minutes);
if (!(minutes > 0 && Number.isFinite(minutes))) {
  console.error("--minutes takes a number above 0, such as 10 or 0.5");
  process.exit(2);
}
const faults = await soak(minutes);
console.log(faults.length > 0 ? `Failed:\n${faults.join("\n")}` : "Passed.");
process.exit(faults.length > 0 ? 1 : 0);
