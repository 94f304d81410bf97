/** One verified QUIC connection, with a stream for each query (RFC 9250 §4.2). */
import { createPrivateKey } from "node:crypto";
import { isIPv6, SocketAddress } from "node:net";
import type { QuicSession, QuicStream } from "node:quic";
import { rootCertificates } from "node:tls";
import { readU16 } from "../../wire/bytes.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { Call, Connection } from "../doh/http.ts";
import type { QuicTarget } from "../server.ts";
import { closeSession, DoqError } from "./errors.ts";
import { ignore, loadQuic } from "./load.ts";

const LENGTH_BYTES = 2;
/** The channel speaks in HTTP's terms, where this stands for a whole reply. */
const OK = 200;
const ANY_ADDRESS = { ipv4: "0.0.0.0", ipv6: "::" };
/** The socket outlives its connection by this much, so that the server is told of the end. */
const FAREWELL_MS = 100;

/** Methods that Bun has and the types lack. */
declare module "node:quic" {
  interface QuicStream {
    stopSending(code: bigint): void;
    resetStream(code: bigint): void;
  }
}

/** Resolves once the chain and the name have passed, so nothing can be sent before. `closed` ends it. */
export async function openDoqConnection(target: QuicTarget, address: string, closed: AbortSignal): Promise<Connection> {
  const { connect, QuicEndpoint } = loadQuic();
  closed.throwIfAborted();
  const { host, port } = target.endpoint;
  const { ca, identity } = target;
  const family = isIPv6(address) ? "ipv6" : "ipv4";
  // A socket of its own, on any address and port, so that a new connection also takes a new path through a NAT.
  const endpoint = new QuicEndpoint({ address: new SocketAddress({ address: ANY_ADDRESS[family], family }) });
  endpoint.closed.catch(ignore);
  closed.addEventListener("abort", () => setTimeout(() => endpoint.destroy(), FAREWELL_MS).unref());
  const session = await connect(new SocketAddress({ address, family, port }), {
    endpoint,
    alpn: "doq",
    servername: host,
    ca: Buffer.from(ca ?? rootCertificates.join("\n")),
    verifyPeer: "auto",
    enableEarlyData: false,
    ...(identity && { certs: Buffer.from(identity.cert), keys: createPrivateKey(identity.key) }),
    transportParams: { initialMaxStreamsBidi: 0, initialMaxStreamsUni: 0 },
  });
  const connection = new DoqConnection(session);
  closed.addEventListener("abort", () => closeSession(session, DoqError.None));
  await session.opened;
  return connection;
}

class DoqConnection implements Connection {
  constructor(readonly session: QuicSession) {
    session.closed.catch(ignore);
  }

  get usable(): boolean {
    return !this.session.destroyed && !this.session.closing;
  }

  send(call: Call): void {
    this.#ask(call).catch((error: unknown) => call.fail(error));
  }

  async #ask(call: Call): Promise<void> {
    const stream = await this.session.createBidirectionalStream({
      body: framed(call.request.body ?? new Uint8Array()),
    });
    stream.closed.catch(ignore);
    call.cancel = () => cancel(stream);
    call.succeed({ status: OK, age: undefined, body: await readReply(stream) });
  }
}

function framed(query: Uint8Array): Uint8Array {
  const frame = Buffer.allocUnsafe(LENGTH_BYTES + query.length);
  frame.set(query, frame.writeUint16BE(query.length));
  return frame;
}

function cancel(stream: QuicStream): void {
  if (stream.destroyed) return;
  stream.stopSending(BigInt(DoqError.RequestCancelled));
  stream.resetStream(BigInt(DoqError.RequestCancelled));
  stream.destroy();
}

async function readReply(stream: QuicStream): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const batch of stream) {
    for (const chunk of batch) {
      length += chunk.length;
      if (length > LENGTH_BYTES + MAX_MESSAGE_BYTES) throw new Error(`the reply is over ${MAX_MESSAGE_BYTES} bytes`);
      chunks.push(chunk);
    }
  }
  const frame = Buffer.concat(chunks);
  if (length === 0) throw new Error("the server closed the stream before replying");
  if (length < LENGTH_BYTES || readU16(frame, 0) !== length - LENGTH_BYTES) {
    throw new Error("the reply is not as long as it says");
  }
  return frame.subarray(LENGTH_BYTES);
}
