/** What the binary of 7825a36 was given and asked when it wrote the files in this folder. */
import { CD, RD } from "../../support/dns.ts";
import { a, NXDOMAIN, soa, texts } from "../../support/mock-upstream.ts";

export const files = { "forwarding.txt": "lan.test u3" };

export const settings = `server_names = ['u1']
forwarding_rules = 'forwarding.txt'
state_dir = 'state'
ecs_forward = true
[clients.kids]
match = ['127.0.0.2']
servers = ['u2']
`;

/** For the nth upstream. */
export const scriptFor =
  (n) =>
  ({ name, questionType }) => {
    if (name === "gone.test") return { rcode: NXDOMAIN, authorities: [soa("test")] };
    return { answers: questionType === "TXT" ? texts(name, 8, 200) : [a(name, `192.0.2.${n}`)] };
  };

const subnet = { options: [{ code: 8, ip: "93.184.216.0", sourcePrefixLength: 24 }] };

/** Those that go to the default set, and so reach Redis. */
export const shared = [
  ["plain.test"],
  ["plain.test", "A", { dnssecOk: true, flags: RD | CD }],
  ["gone.test"],
  ["large.test", "TXT", { tcp: true }],
  ["near.test", "A", { edns: subnet }],
];

export const all = [...shared, ["plain.test", "A", { from: "127.0.0.2" }], ["host.lan.test"]];

export async function outcomes(resolver, questions) {
  const replies = await Promise.all(questions.map((question) => resolver.ask(...question)));
  return replies.map(({ rcode, data }) => [rcode, ...data.map((each) => String(each).slice(0, 12))].join(" "));
}
