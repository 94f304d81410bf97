/** A plain, a DNSCrypt and a DoH upstream, which take turns to be the only one alive. */
import { mockDnscrypt } from "../support/dnscrypt.ts";
import { freePort } from "../support/harness.ts";
import { mockDoh } from "../support/mock-doh.ts";
import { mockUpstream } from "../support/mock-upstream.ts";
import { dnscryptStamp } from "../support/stamps.ts";
import { upstreamScript } from "./names.ts";

export async function startUpstreams() {
  const starts = [mockUpstream, mockDnscrypt, mockDoh];
  const mocks = [];
  for (const start of starts) mocks.push(await start(upstreamScript, { port: await freePort() }));
  const [plain, dnscrypt, doh] = mocks;
  const dead = new Set();
  let turn = 0;

  async function revive(index) {
    const { port, certificates } = mocks[index];
    mocks[index] = Object.assign(await starts[index](upstreamScript, { port }), { certificates });
    dead.delete(index);
  }

  return {
    toml: `
      [static.plain]
      url = '${plain.url}'
      [static.dnscrypt]
      stamp = '${dnscryptStamp(dnscrypt)}'
      [static.doh]
      url = 'https://127.0.0.1:${doh.port}/dns-query'
      ca_file = 'ca.pem'`,
    /** Kills one, then a second, then brings both back. The next round spares another. */
    async step() {
      if (dead.size === mocks.length - 1) {
        turn++;
        await Promise.all([...dead].map(revive));
      } else {
        const index = (turn + dead.size) % mocks.length;
        mocks[index].close();
        dead.add(index);
      }
      for (const mock of mocks) mock.requests.length = 0;
    },
    [Symbol.dispose]: () => mocks.forEach((mock) => mock.close()),
  };
}
