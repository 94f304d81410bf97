import { formatEndpoint } from "../wire/address.ts";
import type { PlainTarget, Server } from "./server.ts";

/** A server that is known by its address alone, and is named after it. */
export function plainServer(target: PlainTarget): Server {
  const name = `${target.protocol}://${formatEndpoint(target.endpoint)}${target.proxy ? " via proxy" : ""}`;
  return { name, validates: false, target };
}
