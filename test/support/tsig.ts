/** Updates and signatures for tests, written apart from src/wire, and a zone that takes them. */
import { createHmac } from "node:crypto";
import packet from "dns-packet";
import { decode, sendTcp, sendUdp } from "./dns.ts";
import { run } from "./harness.ts";

export const SECRET = Buffer.from("thirty-two bytes, for tests only").toString("base64");
export const RECORDS = `@ SOA ns admin 10 3600 600 86400 60
@ NS ns
ns A 127.0.0.1
www A 192.0.2.1
alias CNAME www
`;

/** `dyn.test`, from `dyn.zone`. The key `admin` may change anything in it, and `acme` only challenges. */
export const zoneToml = (top = "", zone = "", algorithm = "hmac-sha256") => `${top}
[keys.admin]
algorithm = '${algorithm}'
secret = '${SECRET}'
[keys.acme]
secret = '${SECRET}'
names = ['_acme-challenge.*']
types = ['TXT']
[keys.stranger]
secret = '${SECRET}'
[[zone]]
origin = 'dyn.test'
file = 'dyn.zone'
ttl = 300
update_keys = ['admin', 'acme']
${zone}`;
export const ZONE_FILES = { files: { "dyn.zone": RECORDS } };

/** Gives `NOERROR`, or what the real nsupdate complains of. It verifies the reply's signature. */
export async function nsupdate(
  port,
  lines,
  { key = `hmac-sha256:admin:${SECRET}`, zone = "dyn.test", tcp = false } = {},
) {
  const script = [`server 127.0.0.1 ${port}`, `zone ${zone}`, "check-names off", ...lines, "send", ""].join("\n");
  const command = ["nsupdate", ...(key ? ["-y", key] : []), ...(tcp ? ["-v"] : [])];
  const { stdout, stderr, status } = await run(command, { stdin: Buffer.from(script) });
  return (stdout + stderr).trim().replace("update failed: ", "") || (status === 0 ? "NOERROR" : `status ${status}`);
}

const number = (value, bytes) => Buffer.from(value.toString(16).padStart(2 * bytes, "0"), "hex");
const sized = (bytes) => Buffer.concat([number(bytes.length, 2), bytes]);
const ANY_CLASS_NO_TTL = Buffer.of(0, 255, 0, 0, 0, 0);

export const txt = (name, data) => ({ name, type: "TXT", ttl: 60, data });

export function updateMessage(changes, prerequisites = []) {
  const questions = [{ name: "dyn.test", type: "SOA" }];
  return packet.encode({ id: 7, flags: 5 << 11, questions, answers: prerequisites, authorities: changes });
}

export function sign(message, { key = "admin", time = Math.floor(Date.now() / 1000), macBytes = 32 } = {}) {
  const [name, algorithm] = [packet.name.encode(key), packet.name.encode("hmac-sha256")];
  const timers = Buffer.concat([number(time, 6), number(300, 2)]);
  const covered = Buffer.concat([message, name, ANY_CLASS_NO_TTL, algorithm, timers, Buffer.alloc(4)]);
  const mac = Buffer.alloc(macBytes);
  createHmac("sha256", Buffer.from(SECRET, "base64")).update(covered).digest().copy(mac);
  const data = Buffer.concat([algorithm, timers, sized(mac), message.subarray(0, 2), Buffer.alloc(4)]);
  return withAdditional(message, Buffer.concat([name, number(250, 2), ANY_CLASS_NO_TTL, sized(data)]));
}

export function withAdditional(message, record) {
  const longer = Buffer.concat([message, record]);
  longer.writeUInt16BE((longer.readUInt16BE(10) + 1) & 0xffff, 10);
  return longer;
}

/** The decoded reply, with its `tsig` if it has one. */
export async function exchange(port, message, options = {}) {
  const reply = decode(await (options.tcp ? sendTcp : sendUdp)(port, message, options));
  const data = reply.additionals.find(({ type }) => type === "TSIG")?.data;
  if (!data) return { ...reply, tsig: undefined };
  const at = data.indexOf(0) + 1;
  const macBytes = data.readUInt16BE(at + 8);
  const tail = data.subarray(at + 10 + macBytes);
  return {
    ...reply,
    tsig: { time: data.readUIntBE(at, 6), macBytes, error: tail.readUInt16BE(2), other: tail.subarray(6) },
  };
}

export async function update(port, changes, options = {}) {
  return (await exchange(port, sign(updateMessage(changes), options), options)).rcode;
}
