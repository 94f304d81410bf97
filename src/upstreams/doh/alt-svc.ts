/** Whether an `Alt-Svc` header (RFC 7838 §3) offers HTTP/3 at this very host and port. No other place is ever dialled. */
import { type Endpoint, formatEndpoint } from "../../wire/address.ts";

export function offersHttp3(altSvc: string, endpoint: Endpoint): boolean {
  const here = [`:${endpoint.port}`, formatEndpoint(endpoint)];
  return [...altSvc.matchAll(/(?:^|,)\s*h3="([^"]*)"/g)].some(([, place]) => here.includes(place.toLowerCase()));
}
