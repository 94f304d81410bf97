import { DnsCryptTransport } from "./dnscrypt/transport.ts";
import { DohTransport } from "./doh/transport.ts";
import { DotTransport } from "./dot.ts";
import { needsLookup, PlainByName } from "./plain-by-name.ts";
import { PlainTransport } from "./plain.ts";
import { QuicTransport } from "./quic/doq.ts";
import { Http3Transport } from "./quic/http3.ts";
import { Http3Upgrade } from "./quic/upgrade.ts";
import type { Target } from "./server.ts";
import type { Transport, TransportContext } from "./transport.ts";

export function transportFor(target: Target, context: TransportContext): Transport {
  switch (target.protocol) {
    case "udp":
    case "tcp":
      return new (needsLookup(target) ? PlainByName : PlainTransport)(target, context);
    case "dnscrypt":
      return new DnsCryptTransport(target, context);
    case "tls":
      return new DotTransport(target, context);
    case "quic":
      return new QuicTransport(target, context);
    case "h3":
      return new Http3Transport(target, context);
    case "https": {
      const overTcp = new DohTransport(target, context);
      return target.http3 === undefined ? overTcp : new Http3Upgrade(target, context, overTcp);
    }
  }
}
