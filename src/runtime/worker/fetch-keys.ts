/** A worker's part in following a rollover: the main thread has no upstreams of its own. */
import { Source } from "../../query/answer.ts";
import { packetOf } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { encodeQuery } from "../../wire/edns.ts";
import { Flag } from "../../wire/header.ts";
import { NameMap } from "../../wire/name-map.ts";
import type { Name } from "../../wire/name.ts";
import { RecordClass, RecordType } from "../../wire/types.ts";
import type { Engine } from "./engine.ts";

export interface KeyReply {
  message: Uint8Array;
  server: string;
}

/** The zone's DNSKEY records, unchecked and past the cache, from a server that is not among `avoid`. */
export function fetchKeys(engine: Engine, zone: Name, avoid: string[]): Promise<KeyReply | undefined> {
  const { routing, config } = engine.plan;
  const { clock } = engine.deadlines;
  const wire = encodeQuery({ name: zone, type: RecordType.DNSKEY, class: RecordClass.IN }, Flag.RecursionDesired);
  const query = new Query("tcp", packetOf(wire));
  query.parse();
  query.now = clock.seconds();
  query.key.upstreamSet = new NameMap(routing.forwarded).closest(query.labels) ?? routing.defaultSet;
  return new Promise((resolve) =>
    engine.forwarder.ask(
      {
        query: query.keep(),
        wantsProofs: true,
        avoid,
        settle: ({ source, bytes, length, server = "" }) =>
          resolve(source === Source.Failed ? undefined : { message: bytes.slice(0, length), server }),
      },
      clock.now() + config.timeout,
    ),
  );
}
