/** The commands' side of the admin routes. */
import { type Api, ROUTES } from "../admin/api.ts";
import { tokenOf } from "../config/admin.ts";
import { ConfigError } from "../config/problems.ts";
import { formatEndpoint } from "../wire/address.ts";
import { loadConfigDespiteErrors, reachable } from "./server.ts";

const DEFAULT_TIMEOUT_MS = 10_000;
const UNAUTHORIZED = 401;

/** The resolver understood the request, and turned it down. */
export class RequestRejected extends Error {
  constructor(
    message: string,
    readonly reply: object,
  ) {
    super(message);
  }
}

export class AdminClient {
  readonly address: string;
  readonly #headers = new Headers({ "content-type": "application/json" });

  constructor(file: string) {
    const config = loadConfigDespiteErrors(file, "admin");
    if (config.admin === undefined) {
      throw new ConfigError([
        `${file}: this command needs [admin]; add a line [admin] at the end, ` +
          "then a line listen_address = '127.0.0.1:5380', and restart the resolver",
      ]);
    }
    this.address = formatEndpoint(reachable(config.admin.listen_address));
    const token = tokenOf(config);
    if (token !== undefined) this.#headers.set("authorization", `Bearer ${token}`);
  }

  async call<Name extends keyof Api>(
    route: Name,
    request: Api[Name]["request"],
    timeoutMs: number = DEFAULT_TIMEOUT_MS,
  ): Promise<Api[Name]["reply"]> {
    const { method, path } = ROUTES[route];
    const response = await fetch(`http://${this.address}${path}`, {
      method,
      headers: this.#headers,
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeoutMs),
      // The token goes to this address and nowhere else.
      proxy: false,
      redirect: "manual",
    }).catch((error: unknown) => {
      const late = error instanceof Error && error.name === "TimeoutError";
      const cause = late ? `no reply in ${timeoutMs / 1000} s` : "is it running, and was it started with this [admin]?";
      throw new Error(`cannot reach the resolver at ${this.address}: ${cause}`, { cause: error });
    });
    const reply: unknown = await response.json().catch(() => undefined);
    if (response.status === UNAUTHORIZED)
      throw new Error(`${this.address} wants another token; [admin] must hold the one that the resolver runs with`);
    if (typeof reply !== "object" || reply === null)
      throw new Error(`${this.address} gave HTTP ${response.status} and no JSON; is another program on that port?`);
    if (!response.ok)
      throw new RequestRejected("error" in reply ? String(reply.error) : `HTTP ${response.status}`, reply);
    // The other end is this same program, whose replies are typed by `Api`.
    return reply as Api[Name]["reply"];
  }
}
