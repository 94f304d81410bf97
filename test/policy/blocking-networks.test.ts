import { expect, test } from "bun:test";
import * as fc from "fast-check";
import { NetworkMap, NetworkSet } from "../../src/clients/networks.ts";
import { prefixMask } from "../../src/wire/address.ts";

/** Few values, so that networks nest, touch and reach both ends of the address space. */
const word = fc.constantFrom(0, 1, -1, -2, 0xffff, 0x7fffffff, -0x80000000);
const address = fc.tuple(word, word, word, word).map((words) => Int32Array.from(words));
const network = fc
  .tuple(address, fc.constantFrom(0, 1, 2, 31, 32, 33, 64, 96, 127, 128))
  .map(([words, bits]) => ({ address: words.map((value, at) => value & prefixMask(bits, at)), bits }));

test("NetworkMap finds the longest prefix", async () => {
  const property = fc.property(
    fc.array(network, { minLength: 1, size: "medium" }),
    fc.array(address),
    (all, others) => {
      const entries = all.map((each, value) => ({ network: each, value }));
      const map = new NetworkMap(entries, -1);
      for (const client of [...others, ...all.map((each) => each.address)]) {
        const covering = entries.filter((entry) => new NetworkSet([entry.network]).has(client));
        expect(map.get(client)).toBe(covering.toSorted((a, b) => a.network.bits - b.network.bits).at(-1)?.value ?? -1);
      }
    },
  );
  await fc.assert(property, { seed: 4, numRuns: 100 });
});
