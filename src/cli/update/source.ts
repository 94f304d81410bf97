/** Refreshes a signed list of servers from its mirrors. */
import { existsSync, rmSync, utimesSync } from "node:fs";
import { dateOf } from "../../dnssec/dates.ts";
import { replaceFile } from "../../system/atomic-file.ts";
import { messageOf } from "../../system/errors.ts";
import { type MinisignKey, parseMinisignKey, verifyMinisign } from "../../upstreams/catalog/minisign.ts";
import {
  MAX_LIST_BYTES,
  MAX_SIGNATURE_BYTES,
  mirrorsOf,
  nextSignatureOf,
  parseSourceList,
  readSigned,
  signatureOf,
  type SignedList,
  type SourceSettings,
} from "../../upstreams/catalog/source.ts";
import { download, type Downloader, parseUrl, showUrl } from "./download.ts";

/** Returns the outcome in words. Throws if no mirror had a good one. */
export async function updateSource(downloader: Downloader, label: string, source: SourceSettings): Promise<string> {
  const file = source.cache_file;
  const signer = parseMinisignKey(source.minisign_key);
  const current = readCurrent(file, signer);
  // An interrupted update is finished first, since the signature that it left may be the only good one.
  if (current && existsSync(nextSignatureOf(file))) commitSignature(file, current.signature);

  const failures: string[] = [];
  for (const [index, mirror] of mirrorsOf(source).entries()) {
    let where = `URL ${index + 1}`;
    try {
      const url = parseUrl(mirror);
      where = showUrl(url);
      const outcome = await updateFrom(url);
      return failures.length === 0 ? outcome : `${outcome} (after ${failures.join("; ")})`;
    } catch (error) {
      failures.push(`${where}: ${messageOf(error)}`);
    }
  }
  throw new Error(failures.join("; "));

  async function updateFrom(url: URL): Promise<string> {
    const signatureUrl = new URL(url);
    signatureUrl.pathname = signatureOf(url.pathname);
    const signature = await fetchBytes(signatureUrl, MAX_SIGNATURE_BYTES).catch((cause: Error) => {
      throw new Error(`its signature: ${cause.message}`, { cause });
    });
    if (current?.signature.equals(signature)) {
      // A list with no signed timestamp is as old as its file.
      if (current.timestamp === undefined) utimesSync(file, new Date(), new Date());
      return "unchanged";
    }
    const content = await fetchBytes(url, MAX_LIST_BYTES);
    refuseOlder(verifyMinisign(content, signature, signer).timestamp, current?.timestamp);
    const { entries } = parseSourceList(new TextDecoder().decode(content));
    if (entries.length === 0) throw new Error("it has no '## name' line followed by a stamp");

    // After each of these steps, `readSigned` finds a pair that verifies.
    replaceFile(nextSignatureOf(file), signature, signatureOf(file));
    replaceFile(file, content);
    commitSignature(file, signature);
    return `updated, entries: ${entries.length}`;
  }

  async function fetchBytes(url: URL, maxBytes: number): Promise<Buffer> {
    const chunks: Buffer[] = [];
    await download(downloader, { url, label, maxBytes, write: (chunk) => chunks.push(chunk) });
    return Buffer.concat(chunks);
  }
}

/** A list that is missing or fails verification is as good as none. */
function readCurrent(file: string, signer: MinisignKey): SignedList | undefined {
  try {
    return readSigned(file, signer);
  } catch {
    return undefined;
  }
}

function commitSignature(file: string, signature: Buffer): void {
  replaceFile(signatureOf(file), signature);
  rmSync(nextSignatureOf(file), { force: true });
}

/** Whoever runs a mirror can replay any list that was ever signed. */
function refuseOlder(offered: number | undefined, current: number | undefined): void {
  if (current === undefined || (offered !== undefined && offered >= current)) return;

  const cause =
    offered === undefined ? "has no signed timestamp, so may be" : `was signed at ${dateOf(offered)}, so is`;
  throw new Error(`it ${cause} older than the list in place (${dateOf(current)}); remove that list to accept it`);
}
