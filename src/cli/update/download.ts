/** One bounded HTTP GET. It uses `node:http`, since that accepts a connection that we dialled. */
import { get, type IncomingMessage } from "node:http";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { Validators } from "../../runtime/main/refresh/download-state.ts";
import { messageOf } from "../../system/errors.ts";
import type { DialUrl } from "./dial.ts";
import { formatSize, Progress } from "./progress.ts";

const MAX_REDIRECTS = 5;
const MAX_MINUTES = 30;
const OK = 200;
const NOT_MODIFIED = 304;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

export interface Downloader {
  dial: DialUrl;
  /** The longest wait for a connection, a reply or more of its body. */
  idleTimeoutSeconds: number;
}

interface Download {
  url: URL;
  /** Shown with the progress. */
  label: string;
  /** After decompression. */
  maxBytes: number;
  /** Those of the current file, for a conditional request. */
  validators?: Validators;
  write(chunk: Buffer): void;
}

export function parseUrl(text: string, base?: URL): URL {
  const url = URL.parse(text, base?.href);
  if (url?.protocol !== "https:" && url?.protocol !== "http:") throw new Error("expected an https:// or http:// URL");
  return url;
}

/** Without the login and the query, which may hold a secret. */
export const showUrl = (url: URL): string => url.origin + url.pathname;

/** Gives the new copy's validators, once all of it has been written. */
export async function download(downloader: Downloader, wanted: Download): Promise<Validators | "unchanged"> {
  const controller = new AbortController();
  const { signal } = controller;
  const giveUpAfter = (seconds: number, cause: string): NodeJS.Timeout =>
    setTimeout(() => controller.abort(new Error(cause)), seconds * 1000);
  const silence = giveUpAfter(downloader.idleTimeoutSeconds, `nothing arrived for ${downloader.idleTimeoutSeconds} s`);
  const deadline = giveUpAfter(MAX_MINUTES * 60, `it took over ${MAX_MINUTES} minutes`);
  const onData = (): void => void silence.refresh();
  try {
    const response = await follow(downloader, wanted, signal, onData);
    const { statusCode, headers } = response;
    if (statusCode === NOT_MODIFIED && (wanted.validators?.etag || wanted.validators?.lastModified)) return "unchanged";
    if (statusCode !== OK) throw new Error(`the server answered with HTTP status ${statusCode}`);
    await receive(response, wanted, onData);
    // A body with no stated length seems complete when a timeout closes its connection.
    signal.throwIfAborted();
    return { etag: headers.etag, lastModified: headers["last-modified"] };
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(silence);
    clearTimeout(deadline);
    controller.abort();
  }
}

async function follow(
  { dial }: Downloader,
  wanted: Download,
  signal: AbortSignal,
  onData: () => void,
): Promise<IncomingMessage> {
  let { url } = wanted;
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const response = await request(dial, url, wanted.validators ?? {}, signal);
    onData();
    const { location } = response.headers;
    if (!REDIRECTS.has(response.statusCode ?? 0) || location === undefined) return response;
    response.destroy();
    const next = parseUrl(location, url);
    if (url.protocol === "https:" && next.protocol !== "https:") {
      throw new Error(`refused a redirect from https to ${showUrl(next)}`);
    }
    url = next;
  }
  throw new Error(`more than ${MAX_REDIRECTS} redirects`);
}

async function request(dial: DialUrl, url: URL, current: Validators, signal: AbortSignal): Promise<IncomingMessage> {
  const headers = {
    host: url.host,
    "user-agent": "resolver",
    "accept-encoding": "gzip",
    ...(current.etag && { "if-none-match": current.etag }),
    ...(current.lastModified && { "if-modified-since": current.lastModified }),
  };
  const connection = await dial(url, signal);
  // TLS, if any, is already part of the connection.
  const options = { protocol: "http:", headers, signal, createConnection: () => connection };
  return new Promise((resolve, reject) => get(url, options, resolve).on("error", reject));
}

async function receive(response: IncomingMessage, wanted: Download, onData: () => void): Promise<void> {
  const { "content-encoding": encoding = "identity", "content-length": length } = response.headers;
  const compressed = /^(x-)?gzip$/i.test(encoding);
  if (!compressed && encoding !== "identity") throw new Error(`its encoding, ${encoding}, was not asked for`);
  const tooLarge = new Error(`it is over the limit of ${formatSize(wanted.maxBytes)}`);
  if (Number(length) > wanted.maxBytes) throw tooLarge;

  using progress = new Progress(wanted.label, compressed ? 0 : Number(length ?? 0));
  let bytes = 0;
  for await (const chunk of chunksOf(compressed ? pipeline(response, createGunzip(), () => {}) : response)) {
    bytes += chunk.length;
    if (bytes > wanted.maxBytes) throw tooLarge;
    wanted.write(chunk);
    progress.show(bytes);
    onData();
  }
  if (bytes === 0) throw new Error("the download is empty");
}

async function* chunksOf(body: Readable): AsyncGenerator<Buffer> {
  try {
    yield* body;
  } catch (error) {
    throw new Error(`the download was cut short or damaged (${messageOf(error)})`, { cause: error });
  }
}
