/** HTTP over TLS sockets that are opened and verified here, pins included. */
import { Agent, type IncomingHttpHeaders, request } from "node:http";
import { type ClientHttp2Session, connect, constants, type Settings } from "node:http2";
import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { hasCode } from "../../system/errors.ts";
import type { ProtocolConnection } from "../net/pooled-connection.ts";
import type { HttpsTarget } from "../server.ts";
import type { TlsDial } from "../tls/connect.ts";
import { authorityOf, Body, HEADERS, type HttpCall, type ResponseHeaders } from "./http.ts";

/** HTTP/1.1 takes a socket for each request in flight. Further requests wait for one. */
const MAX_HTTP1_SOCKETS = 32;

/** Speaks HTTP/2 if the server does, and HTTP/1.1 otherwise. */
export async function openSocketConnection(
  target: HttpsTarget,
  dial: TlsDial,
  closed: AbortSignal,
): Promise<ProtocolConnection> {
  const socket = await dial(["h2", "http/1.1"], closed);
  if (socket.alpnProtocol === "h2") return new Http2Connection(authorityOf(target), socket);
  return new Http1Connection(authorityOf(target), socket, () => dial(["http/1.1"], closed));
}

function readable(headers: IncomingHttpHeaders): ResponseHeaders {
  return { get: (name) => headers[name] };
}

/** Whether the server turned a request away unread, as it does when it winds a connection down (RFC 9113 §8.7). */
function wasUnprocessed(error: unknown): boolean {
  if (hasCode(error, "ERR_HTTP2_GOAWAY_SESSION")) return true;
  return hasCode(error, "ERR_HTTP2_STREAM_ERROR") && error.message.includes("REFUSED_STREAM");
}

class Http2Connection implements ProtocolConnection {
  usable = true;
  maxCalls = Infinity;
  readonly #session: ClientHttp2Session;
  /** Until the server has said how many streams it takes, the first call goes and the others wait here. */
  #early: HttpCall[] | undefined = [];

  constructor(
    readonly authority: string,
    socket: TLSSocket,
  ) {
    this.#session = connect(`https://${authority}`, {
      createConnection: () => socket,
      settings: { enablePush: false },
    });
    for (const event of ["goaway", "error", "close"]) this.#session.on(event, () => (this.usable = false));
    this.#session.on(
      "remoteSettings",
      (settings: Settings) => (this.maxCalls = settings.maxConcurrentStreams ?? Infinity),
    );
    for (const event of ["remoteSettings", "close"]) this.#session.once(event, () => this.#release());
  }

  send(call: HttpCall): void {
    if (!this.usable) call.retry("the server closed the connection");
    else if (this.#early === undefined || this.#early.push(call) === 1) this.#request(call);
  }

  #release(): void {
    const waiting = this.#early?.slice(1) ?? [];
    this.#early = undefined;
    for (const call of waiting) call.connection.start(call);
  }

  #request(call: HttpCall): void {
    if (call.failIfPaused()) return;
    const { method, path } = call;
    const body = call.encodeBody();
    const headers = { ":method": method, ":authority": this.authority, ":path": path, ...HEADERS[method] };
    const stream = this.#session.request(body ? { ...headers, "content-length": body.length } : headers);
    call.stop = () => stream.close(constants.NGHTTP2_CANCEL);
    stream.on("response", (response) => {
      const received = new Body(call);
      stream.on("data", (chunk: Buffer) => received.add(chunk));
      stream.on("end", () => received.end(response[":status"] ?? 0, readable(response)));
    });
    stream.on("error", (error) => (wasUnprocessed(error) ? call.retry(error) : call.fail(error)));
    stream.on("close", () => call.fail("the server closed the stream before replying"));
    // Copying is cheaper than the view that the stream would make.
    if (body) stream.end(Buffer.from(body));
  }
}

class Http1Connection implements ProtocolConnection {
  usable = true;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: MAX_HTTP1_SOCKETS });
  /** The agent does not count a socket that is still being dialled, so a burst would pass its limit. */
  readonly #waiting = new Set<HttpCall>();
  #inFlight = 0;

  constructor(
    readonly authority: string,
    first: TLSSocket,
    dial: () => Promise<TLSSocket>,
  ) {
    const unused = [first];
    // The agent sees a plain stream, and only one that has been verified.
    this.#agent.createConnection = (_options, done?: (error: Error | null, socket: Duplex) => void) => {
      const socket = unused.pop();
      if (socket !== undefined && !socket.destroyed) return socket;
      dial().then(
        (dialled) => done?.(null, dialled),
        (error: Error) => done?.(error, first),
      );
      return undefined;
    };
  }

  send(call: HttpCall): void {
    if (this.#inFlight < MAX_HTTP1_SOCKETS) return this.#request(call);
    this.#waiting.add(call);
    call.stop = () => this.#waiting.delete(call);
  }

  #release(): void {
    this.#inFlight--;
    for (const call of this.#waiting) {
      if (this.#inFlight === MAX_HTTP1_SOCKETS) return;
      this.#waiting.delete(call);
      call.connection.start(call);
    }
  }

  #request(call: HttpCall): void {
    if (call.failIfPaused()) return;
    const { method, path } = call;
    const body = call.encodeBody();
    const headers = { host: this.authority, ...HEADERS[method] };
    const outgoing = request({ agent: this.#agent, method, path, headers }, (response) => {
      const received = new Body(call);
      response.on("data", (chunk: Buffer) => received.add(chunk));
      response.on("end", () => received.end(response.statusCode ?? 0, readable(response.headers)));
      response.on("error", (error) => call.fail(error));
    });
    this.#inFlight++;
    // The agent gets the socket back just after this event.
    outgoing.once("close", () => setImmediate(() => this.#release()));
    call.stop = () => {
      // A dial that has stalled keeps its place until the whole connection is closed.
      if (!outgoing.socket && !outgoing.destroyed) this.usable = false;
      outgoing.destroy();
    };
    outgoing.on("error", (error) => call.fail(error)).end(body);
  }
}
