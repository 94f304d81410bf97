/** Lines of address lists: a range, or an address with counts or a remark after it. */
import { type Address, isIPv4, type Network, parseAddress, parseNetwork } from "../../../wire/address.ts";
import { ADDRESS_BITS, numberOf, wordsOf } from "../../../clients/networks.ts";
import { NULL_ADDRESS } from "../targets.ts";

/** `first-last`, or DShield's columns: the first, the last and a count. */
const RANGE = /^([\da-f.:]+)(?:\s*-\s*|\t(?=\S+\t\d))([\da-f.:]+)(?:$|[\s;,#])/i;
const ANNOTATED = /^([\da-f.:/]+)(?:\s*[;,#]|\s+\d+(?:$|\s))/i;

/** `undefined` if the text is no such line. */
export function networksIn(text: string): Network[] | undefined {
  const [first, last] =
    RANGE.exec(text)
      ?.slice(1)
      .map((each) => parseAddress(each)) ?? [];
  if (first !== undefined && last !== undefined) return networksBetween(first, last);
  if (/^(?:\d+\.){3}\d+-[\d.]+$/.test(text)) throw new Error("it is a broken range: write both addresses in full");
  const annotated = ANNOTATED.exec(text)?.[1];
  const network = annotated === undefined || NULL_ADDRESS.test(annotated) ? undefined : parseNetwork(annotated);
  return network && [network];
}

/** The fewest networks that cover just these addresses and those between them. */
function networksBetween(first: Address, last: Address): Network[] {
  const end = numberOf(last) + 1n;
  let start = numberOf(first);
  if (isIPv4(first) !== isIPv4(last)) throw new Error("the range mixes IPv4 and IPv6");
  if (start >= end) throw new Error("the range ends before it starts");
  const networks: Network[] = [];
  while (start < end) {
    let size = 1n;
    let bits = ADDRESS_BITS;
    for (; start % (2n * size) === 0n && start + 2n * size <= end; bits--) size *= 2n;
    networks.push({ address: Int32Array.from(wordsOf(start)), bits });
    start += size;
  }
  return networks;
}
