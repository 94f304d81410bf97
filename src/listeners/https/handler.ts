/** One HTTP request in, one response out. A GET that hits the cache makes no promise. */
import type { Config } from "../../config/schema.ts";
import { NetworkSet } from "../../clients/networks.ts";
import { Answer } from "../../query/answer.ts";
import { Packet } from "../../query/packet.ts";
import { Query } from "../../query/query.ts";
import { rememberLast } from "../../system/remember-last.ts";
import { type Address, parseAddress } from "../../wire/address.ts";
import { HEADER_BYTES, MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { ListenerContext } from "../listener.ts";
import { forwardedClient } from "./forwarded.ts";
import { DNS_MESSAGE, refusal, responseWith, HttpStatus } from "./responses.ts";
import { dnsParameter, type DohTarget, targetOf } from "./target.ts";
import { bunTimeout } from "./timeout.ts";
import { Uploads } from "./uploads.ts";

export type HttpServer = Bun.Server<undefined>;

/** RFC 9110 §4.1 asks for 8,000. That carries a query of nearly 6 kB. */
const MAX_URL_LENGTH = 8192;

// A thread resolves one query at a time, so all its requests share these.
const packet = new Packet(MAX_MESSAGE_BYTES);
const packetBuffer = Buffer.from(packet.bytes.buffer, packet.bytes.byteOffset, packet.bytes.length);
const query = new Query("https", packet);
query.lent = new Answer(MAX_MESSAGE_BYTES);

export class DohHandler {
  readonly #uploads: Uploads;
  readonly #addressOf = rememberLast((text: string) => parseAddress(text));
  #site: Site;

  constructor(private readonly context: ListenerContext) {
    this.#uploads = new Uploads(context);
    this.#site = siteOf(context.config);
  }

  maintain(): void {
    this.#uploads.refuseSlow();
  }

  respond(request: Request, server: HttpServer): Response | Promise<Response> {
    if (this.#site.config !== this.context.config) this.#site = siteOf(this.context.config);
    const { url, method } = request;
    if (url.length > MAX_URL_LENGTH) return refusal(HttpStatus.UriTooLong);
    const searchAt = url.indexOf("?");
    const target = this.#site.targetOf(searchAt < 0 ? url : url.slice(0, searchAt));
    if (target === undefined) return refusal(HttpStatus.NotFound);
    if (method !== "GET" && method !== "POST") return refusal(HttpStatus.MethodNotAllowed);
    const client = this.#clientOf(request, server);
    if (client === undefined) return refusal(HttpStatus.BadRequest);

    if (method === "GET") {
      const text = searchAt < 0 ? undefined : dnsParameter(url.slice(searchAt));
      if (text === undefined) return refusal(HttpStatus.BadRequest);
      packet.length = packetBuffer.write(text, "base64url");
      return this.#resolvePacket(request, server, client, target);
    }
    if (!isDnsMessage(request.headers.get("content-type"))) return refusal(HttpStatus.UnsupportedMediaType);
    return this.#uploads.read(request, client, (body) => {
      packet.fill(body);
      return this.#resolvePacket(request, server, client, target);
    });
  }

  #clientOf(request: Request, server: HttpServer): Address | undefined {
    const peer = this.#addressOf(server.requestIP(request)?.address ?? "");
    const { proxies } = this.#site;
    if (peer === undefined || !proxies.has(peer)) return peer;
    const header = request.headers.get("x-forwarded-for");
    return header === null ? peer : forwardedClient(header, proxies);
  }

  #resolvePacket(
    request: Request,
    server: HttpServer,
    client: Address,
    target: DohTarget,
  ): Response | Promise<Response> {
    if (packet.length < HEADER_BYTES) return refusal(HttpStatus.BadRequest);
    const { pipeline, clock, config } = this.context;
    query.client.set(client);
    query.clientId = target.clientId;
    query.now = clock.seconds();
    const reply = pipeline.resolve(query);
    if (reply instanceof Answer) return responseWith(reply);
    // Bun counts the wait for an upstream as idle time.
    server.timeout(request, bunTimeout(Math.max(config.timeout / 1000, config.tcp_idle_timeout)));
    return Promise.resolve(reply).then(responseWith);
  }
}

/** What is worked out once from each configuration. */
interface Site {
  config: Config;
  proxies: NetworkSet;
  targetOf: (location: string) => DohTarget | undefined;
}

function siteOf(config: Config): Site {
  const { path, trusted_proxies } = config.local_doh;
  const proxies = new NetworkSet(trusted_proxies);
  return { config, proxies, targetOf: rememberLast((location: string) => targetOf(location, path)) };
}

function isDnsMessage(contentType: string | null): boolean {
  return contentType === DNS_MESSAGE || contentType?.split(";", 1)[0].trim().toLowerCase() === DNS_MESSAGE;
}
