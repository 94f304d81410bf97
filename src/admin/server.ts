/** The admin listener. It runs on the main thread, so no request here delays a query. */
import { announceListener } from "../listeners/https/tcp-socket.ts";
import { explainTakenPort } from "../listeners/port-owner.ts";
import { hasCode, messageOf } from "../system/errors.ts";
import { type Endpoint, formatEndpoint } from "../wire/address.ts";
import { type Failure, type AdminRoute, ROUTES } from "./api.ts";
import type { Control } from "./control.ts";
import { checkAccess, checkJson, Refusal } from "./guard.ts";
import { HANDLERS } from "./handlers.ts";

const MAX_BODY_BYTES = 4096;
const IDLE_SECONDS = 10;
const RETRY_MS = 100;
/** A predecessor has drained long before this many tries. */
const TRIES_BEFORE_ERROR = 900;
/** Probes carry no credentials, and these give nothing away. */
const OPEN_ROUTES: AdminRoute[] = ["live", "ready"];

// `Object.keys` forgets the type of the keys.
const ROUTE_AT = new Map<string, AdminRoute>(
  (Object.keys(ROUTES) as AdminRoute[]).map((route) => [ROUTES[route].path, route]),
);

type Server = Bun.Server<undefined>;

function faultAt(endpoint: Endpoint, error: unknown): string {
  const cause = hasCode(error, "EADDRINUSE") ? explainTakenPort("tcp", endpoint, "this key") : messageOf(error);
  return `admin.listen_address: cannot listen on ${formatEndpoint(endpoint)}: ${cause}`;
}

/** In a takeover, the process that is being replaced holds the port, and this waits for it in the background. */
export function startAdmin(control: Control, isTakeover: boolean): { close(): void } {
  const endpoint = control.policy().config.admin?.listen_address;
  let server: Server | undefined;
  let retry: Timer | undefined;
  const bind = (at: Endpoint, tries: number): void => {
    try {
      server = serve(at, control);
      announceListener();
      control.log.notice(`admin API at http://${formatEndpoint(at)}`);
    } catch (error) {
      if (!isTakeover) throw new Error(faultAt(at, error), { cause: error });
      if (tries === TRIES_BEFORE_ERROR) control.log.error(`${faultAt(at, error)}; still trying`);
      retry = setTimeout(bind, RETRY_MS, at, tries + 1);
    }
  };
  if (endpoint !== undefined) bind(endpoint, 1);
  return {
    close(): void {
      clearTimeout(retry);
      void server?.stop(true);
    },
  };
}

function serve({ host, port }: Endpoint, control: Control): Server {
  return Bun.serve({
    hostname: host,
    port,
    reusePort: false,
    development: false,
    idleTimeout: IDLE_SECONDS,
    maxRequestBodySize: MAX_BODY_BYTES,
    fetch: (request, server) => respond(request, server, control).catch((error: unknown) => failure(error, control)),
  });
}

async function respond(request: Request, server: Server, control: Control): Promise<Response> {
  const route = ROUTE_AT.get(URL.parse(request.url, "http://localhost")?.pathname ?? "");
  if (route === undefined) throw new Refusal(404, `no such route; there are ${[...ROUTE_AT.keys()].join(", ")}`);
  if (!OPEN_ROUTES.includes(route)) checkAccess(request, tokensFor(route, control));
  const { method } = ROUTES[route];
  if ((request.method === "HEAD" ? "GET" : request.method) !== method)
    throw new Refusal(405, `expected ${method}`, { allow: method });
  const body = method === "POST" ? await bodyOf(request) : undefined;
  // Compiling large lists can outlast the idle timeout.
  if (route === "reload") server.timeout(request, 0);
  const reply = await HANDLERS[route](control, body);
  return reply instanceof Response ? reply : Response.json(reply);
}

function tokensFor(route: AdminRoute, control: Control): string[] {
  const { token, metrics_token } = control.policy().config.admin ?? {};
  return [token, route === "metrics" ? metrics_token : undefined].filter((each) => each !== undefined);
}

async function bodyOf(request: Request): Promise<unknown> {
  checkJson(request);
  try {
    return JSON.parse((await request.text()) || "{}");
  } catch (error) {
    throw new Refusal(400, messageOf(error));
  }
}

function failure(error: unknown, { log }: Control): Response {
  const body: Failure = { error: messageOf(error) };
  if (error instanceof Refusal) return Response.json(body, { status: error.status, headers: error.headers });
  log.error(`an admin request failed: ${body.error}`);
  return Response.json(body, { status: 500 });
}
