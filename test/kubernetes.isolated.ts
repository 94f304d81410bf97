/** Does with the manifest what a kubelet would. kubernetes.test.ts runs it where its upstreams cannot be reached. */
import { afterAll, expect, test } from "bun:test";
import { existsSync, mkdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { ask } from "./support/dns.ts";
import { eventually, ROOT, run, scratchFolder } from "./support/harness.ts";
import { a, mockUpstream } from "./support/mock-upstream.ts";

if (Object.keys(networkInterfaces()).length > 0) throw new Error("this needs a new network namespace");
const POD_IP = "10.244.0.7";
await run(["ip", "link", "set", "lo", "up"]);
await run(["ip", "address", "add", `${POD_IP}/32`, "dev", "lo"]);

const manifest = Bun.YAML.parse(readFileSync(join(ROOT, "scripts/deploy/kubernetes.yaml"), "utf8"));
const { ConfigMap, Deployment, Service, PodDisruptionBudget } = Object.fromEntries(manifest.map((it) => [it.kind, it]));
const pod = Deployment.spec.template.spec;
const [container] = pod.containers;
const SECRET = { token: "4f1c9a7be2d05863".repeat(4), "metrics-token": "b83e60d9c15a7f24".repeat(4) };
const SERVICE_NAME = "web.default.svc.cluster.local";

const node = scratchFolder({ "resolv.conf": "search svc.cluster.local\nnameserver 127.0.0.1\noptions ndots:5\n" });
await run([join(ROOT, "scripts/deploy/rootfs"), node.path("root")]);
node.write("root/etc/resolv.conf", "");
for (const { name } of pod.volumes) mkdirSync(node.path(name));

/** Each version is a folder, and one link is swapped to show it. The files are links through that one. */
function deliver(data, version) {
  const { name } = pod.volumes.find(({ configMap }) => configMap?.name === ConfigMap.metadata.name);
  const path = (file) => node.path(join(name, file));
  for (const [file, text] of Object.entries(data)) node.write(join(name, `..${version}`, file), text);
  symlinkSync(`..${version}`, path("..data_tmp"));
  renameSync(path("..data_tmp"), path("..data"));
  for (const file of Object.keys(data)) if (!existsSync(path(file))) symlinkSync(`..data/${file}`, path(file));
}

function inContainer(command) {
  const { runAsUser, runAsGroup } = pod.securityContext;
  const bind = (readOnly, from, to) => [readOnly ? "--ro-bind" : "--bind", node.path(from), to];
  return [
    ...`bwrap --unshare-user --uid ${runAsUser} --gid ${runAsGroup} --die-with-parent --clearenv`.split(" "),
    ...container.securityContext.capabilities.drop.flatMap((capability) => ["--cap-drop", capability]),
    ...bind(container.securityContext.readOnlyRootFilesystem, "root", "/"),
    ...bind(true, "resolv.conf", "/etc/resolv.conf"),
    ...container.volumeMounts.flatMap(({ name, mountPath, readOnly }) => bind(readOnly, name, mountPath)),
    ...container.env.flatMap(({ name, valueFrom }) => ["--setenv", name, SECRET[valueFrom.secretKeyRef.key]]),
    ..."--proc /proc --dev /dev --chdir /".split(" "),
    ...command,
  ];
}

const portOf = (name) => container.ports.find((port) => port.name === name).containerPort;
const statusOf = async ({ path, port }, headers = {}) =>
  (await fetch(`http://${POD_IP}:${portOf(port)}${path}`, { headers })).status;
const probe = (kind) => statusOf(container[`${kind}Probe`].httpGet);

function askService(name, type = "A", protocol = "UDP") {
  const { targetPort } = Service.spec.ports.find((port) => port.protocol === protocol);
  return ask(portOf(targetPort), name, type, { host: POD_IP, tcp: protocol === "TCP" });
}

const clusterDns = await mockUpstream(
  ({ name, questionType: type }) => ({
    answers: [type === "PTR" ? { name, type, ttl: 5, data: SERVICE_NAME } : a(name, "10.96.0.80", 5)],
  }),
  { port: 53 },
);
deliver(ConfigMap.data, 1);
const log = Bun.file(node.write("log", ""));
const sandbox = Bun.spawn(inContainer(container.command), { stderr: log });

afterAll(() => {
  sandbox.kill("SIGKILL");
  clusterDns.close();
  node[Symbol.dispose]();
});

test("the parts refer to each other, and the container is confined", () => {
  const { labels } = Deployment.spec.template.metadata;
  expect(Service.spec.selector).toEqual(labels);
  for (const { spec } of [Deployment, PodDisruptionBudget]) expect(spec.selector.matchLabels).toEqual(labels);
  for (const { targetPort: name, protocol } of Service.spec.ports)
    expect(container.ports).toContainEqual(expect.objectContaining({ name, protocol }));
  expect(container.securityContext).toMatchObject({ readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } });
});

test("the configuration draws no warning", async () => {
  expect(await run(inContainer([...container.command, "--check-config"]))).toMatchObject({ status: 0, stderr: "" });
});

test("every probe passes, with no upstream in reach", async () => {
  await eventually(async () => expect(await probe("startup")).toBe(200), 20_000);
  expect([await probe("readiness"), await probe("liveness")]).toEqual([200, 200]);
});

test("the cluster's names go to its DNS and keep their TTLs, and no others do", async () => {
  for (const protocol of ["UDP", "TCP"]) {
    const { answers } = await askService(SERVICE_NAME, "A", protocol);
    expect(answers).toMatchObject([{ data: "10.96.0.80" }]);
    expect(answers[0].ttl).toBeLessThanOrEqual(5);
  }
  expect((await askService("80.0.96.10.in-addr.arpa", "PTR")).answers).toMatchObject([{ data: SERVICE_NAME }]);
  expect((await askService("example.com")).rcode).toBe("SERVFAIL");
  expect(clusterDns.count("example.com")).toBe(0);
});

test("the metrics token opens the metrics alone, and a command in the container has the other", async () => {
  const headers = { authorization: `Bearer ${SECRET["metrics-token"]}` };
  expect(await statusOf({ path: "/metrics", port: "admin" })).toBe(401);
  expect(await statusOf({ path: "/metrics", port: "admin" }, headers)).toBe(200);
  expect(await statusOf({ path: "/api/stats", port: "admin" }, headers)).toBeOneOf([401, 403]);
  const { status, stdout, stderr } = await run(inContainer([container.command[0], "explain", SERVICE_NAME]));
  expect(status, stderr).toBe(0);
  expect(stdout).toContain("cluster.local");
  expect(await run(inContainer([container.command[0], "reload"]))).toMatchObject({ status: 0 });
});

test("a changed ConfigMap takes effect", async () => {
  const rules = `${ConfigMap.data["forwarding-rules.txt"]}corp.example 127.0.0.1\n`;
  deliver({ ...ConfigMap.data, "forwarding-rules.txt": rules }, 2);
  await eventually(async () => expect((await askService("db.corp.example")).answers).toHaveLength(1), 20_000);
});

test("after SIGTERM it is not ready but answers, then exits within the grace period, having logged only JSON", async () => {
  const pid = Number(readFileSync(`/proc/${sandbox.pid}/task/${sandbox.pid}/children`, "utf8"));
  const signalledAt = performance.now();
  process.kill(pid, "SIGTERM");
  await eventually(async () => expect(await probe("readiness")).toBe(503));
  expect(await probe("liveness")).toBe(200);
  expect((await askService(`late.${SERVICE_NAME}`)).answers).toHaveLength(1);
  expect(await sandbox.exited).toBe(0);
  const { periodSeconds, failureThreshold = 3 } = container.readinessProbe;
  const seconds = (performance.now() - signalledAt) / 1000;
  expect(seconds).toBeWithin(periodSeconds * failureThreshold, pod.terminationGracePeriodSeconds);
  expect(existsSync(node.path("state/cache.snapshot"))).toBe(true);
  const lines = (await log.text()).trimEnd().split("\n");
  expect(lines.map((line) => JSON.parse(line).message)).toContain("draining");
});
