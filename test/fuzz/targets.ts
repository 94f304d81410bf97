/** Every target, by the name that `scripts/fuzz` takes. */
import assert from "node:assert/strict";
import { MAX_PROXY_HEADER_BYTES, ProxyHeader, readProxyHeader } from "../../src/listeners/proxy-protocol.ts";
import { certificates, responses, tickets } from "./dnscrypt.ts";
import { anchors, dnssecRecords, nsec3Replies, nsecReplies } from "./dnssec.ts";
import { conditions, lists, recordData, recordText, signatures, sources, stamps, zones } from "./files.ts";
import { frames } from "./frames.ts";
import { queries, replies, snapshots, tsig, updates } from "./messages.ts";

function proxyHeaders() {
  const tails = ["20000000", `2111000c${"7f".repeat(12)}`, `21220028${"20".repeat(36)}04000100`];
  return {
    seeds: tails.map((tail) => Buffer.from(`0d0a0d0a000d0a515549540a${tail}`, "hex")),
    run(bytes) {
      const client = new Int32Array(4);
      const length = readProxyHeader(bytes, bytes.length, client);
      if (length <= 0)
        assert(
          client.every((word) => word === 0),
          "a refused header changed the client",
        );
      else assert.equal(readProxyHeader(bytes, length - 1, client), ProxyHeader.Incomplete);
      assert(length <= Math.min(bytes.length, MAX_PROXY_HEADER_BYTES));
      return length > 0;
    },
  };
}

export const TARGETS = {
  queries,
  replies,
  updates,
  tsig,
  snapshots,
  "dnscrypt-certificates": certificates,
  "dnscrypt-responses": responses,
  "dnscrypt-tickets": tickets,
  "dnssec-records": dnssecRecords,
  "nsec-replies": nsecReplies,
  "nsec3-replies": nsec3Replies,
  anchors,
  stamps,
  signatures,
  sources,
  lists,
  zones,
  "record-text": recordText,
  "record-data": recordData,
  conditions,
  "proxy-headers": proxyHeaders,
  frames,
};
