import { DnsCryptTransport } from "./dnscrypt/transport.ts";
import { DohTransport } from "./doh/transport.ts";
import { PlainTransport } from "./plain.ts";
import type { Target } from "./server.ts";
import type { Transport, TransportContext } from "./transport.ts";

export function transportFor(target: Target, context: TransportContext): Transport {
  switch (target.protocol) {
    case "udp":
    case "tcp":
      return new PlainTransport(target, context);
    case "dnscrypt":
      return new DnsCryptTransport(target, context);
    case "https":
      return new DohTransport(target, context);
  }
}
