/** One verified QUIC connection, with a stream for each query (RFC 9250 §4.2). */
import { createPrivateKey } from "node:crypto";
import { isIPv4, isIPv6, SocketAddress } from "node:net";
import type { QuicSession, QuicStream } from "node:quic";
import { rootCertificates } from "node:tls";
import { hasCode } from "../../system/errors.ts";
import { addressToBytes, IPV4_BYTES, parseAddress, reverseName } from "../../wire/address.ts";
import { readU16 } from "../../wire/bytes.ts";
import { padQuery } from "../../wire/edns.ts";
import { frame, LENGTH_PREFIX_BYTES } from "../../wire/framing.ts";
import { MAX_MESSAGE_BYTES } from "../../wire/header.ts";
import type { Call } from "../net/call.ts";
import type { ProtocolConnection } from "../net/pooled-connection.ts";
import type { QuicTarget } from "../server.ts";
import { closeSession, DoqError } from "./errors.ts";
import { ignore, loadQuic } from "./load.ts";

const ANY_ADDRESS = { ipv4: "0.0.0.0", ipv6: "::" };
/** The socket outlives its connection by this much, so that the server is told of the end. */
const LINGER_MS = 100;

/** Methods that Bun has and the types lack. */
declare module "node:quic" {
  interface QuicStream {
    stopSending(code: bigint): void;
    resetStream(code: bigint): void;
  }
}

/** Resolves once the chain and the name have passed, so nothing can be sent before. `closed` ends it. */
export async function openDoqConnection(
  target: QuicTarget,
  address: string,
  closed: AbortSignal,
): Promise<ProtocolConnection> {
  const { connect, QuicEndpoint } = loadQuic();
  closed.throwIfAborted();
  const { host, port } = target.endpoint;
  const { ca, identity } = target;
  const reversed = reverseNameOf(host);
  const family = isIPv6(address) ? "ipv6" : "ipv4";
  // A socket of its own, on any address and port, so that a new connection also takes a new path through a NAT.
  const endpoint = new QuicEndpoint({ address: new SocketAddress({ address: ANY_ADDRESS[family], family }) });
  endpoint.closed.catch(ignore);
  closed.addEventListener("abort", () => setTimeout(() => endpoint.destroy(), LINGER_MS).unref());
  const session = await connect(new SocketAddress({ address, family, port }), {
    endpoint,
    alpn: "doq",
    servername: reversed ?? host,
    ca: Buffer.from(ca ?? rootCertificates.join("\n")),
    verifyPeer: reversed === undefined ? "auto" : "manual",
    enableEarlyData: false,
    ...(identity && { certs: Buffer.from(identity.cert), keys: createPrivateKey(identity.key) }),
    transportParams: { initialMaxStreamsBidi: 0, initialMaxStreamsUni: 0 },
  });
  const connection = new DoqConnection(session);
  closed.addEventListener("abort", () => closeSession(session, DoqError.None));
  const { validationErrorReason } = await session.opened;
  if (validationErrorReason) throw new Error(`the certificate is not trusted: ${validationErrorReason}`);
  if (reversed !== undefined && session.peerCertificate?.checkIP(host) === undefined) {
    throw new Error(`the certificate is not for ${host}`);
  }
  return connection;
}

/**
 * A server name may not be an IP address (RFC 6066 §3), and `node:quic` cannot leave it out. So an address goes by
 * its reverse name, as in RFC 8738 §6, and its certificate is checked here.
 */
function reverseNameOf(host: string): string | undefined {
  const address = parseAddress(host);
  return address && reverseName(addressToBytes(address).subarray(isIPv4(host) ? -IPV4_BYTES : 0));
}

class Unanswered extends Error {}

class DoqConnection implements ProtocolConnection {
  #isWindingDown = false;

  constructor(readonly session: QuicSession) {
    session.closed.catch(ignore);
  }

  get usable(): boolean {
    return !this.#isWindingDown && !this.session.destroyed && !this.session.closing;
  }

  send(call: Call): void {
    // A server may close a connection at any time, such as after so many streams (RFC 9250 §5.5).
    this.#ask(call).catch((error: unknown) => {
      if (!call.isWaiting) return;
      // `session.closing` becomes true only later.
      if (error instanceof Unanswered || hasCode(error, "ERR_QUIC_OPEN_STREAM_FAILED")) this.#isWindingDown = true;
      if (this.usable) call.fail(error);
      else call.retry(error);
    });
  }

  /** `encodeQuery` leaves the ID at 0, as RFC 9250 §4.2.1 wants it. */
  async #ask(call: Call): Promise<void> {
    const stream = await this.session.createBidirectionalStream({ body: frame(padQuery(call.query)) });
    stream.closed.catch(ignore);
    if (!call.isWaiting) return cancel(stream);
    call.stop = () => cancel(stream);
    call.accept(await readReply(stream));
  }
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
      if (length > LENGTH_PREFIX_BYTES + MAX_MESSAGE_BYTES)
        throw new Error(`the reply is over ${MAX_MESSAGE_BYTES} bytes`);
      chunks.push(chunk);
    }
  }
  const framed = Buffer.concat(chunks);
  if (length === 0) throw new Unanswered("the server closed the stream before replying");
  if (length < LENGTH_PREFIX_BYTES || readU16(framed, 0) !== length - LENGTH_PREFIX_BYTES) {
    throw new Error("the reply is not as long as it says");
  }
  return framed.subarray(LENGTH_PREFIX_BYTES);
}
