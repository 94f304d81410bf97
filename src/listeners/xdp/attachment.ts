/** The filter, maps and sockets on one interface. Only descriptors keep them, so they end with the process. */
import { libc } from "../../system/libc.ts";
import type { Endpoint } from "../../wire/address.ts";
import { addressesFor, type Entries } from "./addresses.ts";
import { attachProgram, createMap, deleteEntry, loadProgram, type Mode, setEntry } from "./bpf.ts";
import { type Card, receiveQueuesOf } from "./card.ts";
import { type FilterMaps, filterProgram } from "./filter.ts";
import type { XdpQueue } from "./listener.ts";
import { bufferOf, mapMemory } from "./memory.ts";
import { postNotice } from "./notice.ts";
import { offerFrames } from "./rings.ts";
import { bindToQueue, openSocket } from "./socket.ts";
import { MapKey, QueueState } from "./tables.ts";

/** For the addresses and ports listened on, and again for the host's addresses and subnets. */
const MAX_ADDRESSES = 16_384;
const INDEX_BYTES = Uint32Array.BYTES_PER_ELEMENT;

export class Attachment {
  readonly queues: XdpQueue[];
  /** Such as `driver mode, zero-copy, 4 queues`. */
  readonly description: string;
  readonly #maps: FilterMaps;
  readonly #resources: DisposableStack;
  #entries: ReturnType<typeof addressesFor> = { destinations: new Map(), sources: new Map() };

  /** The filter passes everything until `follow` is called and a worker reads a queue. */
  constructor(readonly card: Card) {
    using cleanup = new DisposableStack();
    const keep = (fd: number): number => cleanup.adopt(fd, libc.close);
    const count = receiveQueuesOf(card);
    const maps = (this.#maps = {
      queues: keep(createMap("sharedArray", INDEX_BYTES, QueueState.Bytes, count)),
      sockets: keep(createMap("sockets", INDEX_BYTES, INDEX_BYTES, count)),
      destinations: keep(createMap("hash", MapKey.Bytes, 1, MAX_ADDRESSES)),
      sources: keep(createMap("longestPrefix", MapKey.Bytes, 1, MAX_ADDRESSES)),
    });
    const states = cleanup.use(mapMemory(count * QueueState.Bytes, maps.queues));
    const { link, mode } = attachInBestMode(keep(loadProgram(filterProgram(maps))), card);
    keep(link);

    let isZeroCopy = true;
    this.queues = Array.from({ length: count }, (_, queue) => {
      const socket = openSocket(cleanup);
      offerFrames(socket);
      isZeroCopy = bindToQueue(socket, card.index, queue, mode) && isZeroCopy;
      setEntry(maps.sockets, Uint32Array.of(queue), Uint32Array.of(socket.fd));
      const state = { address: states.address + queue * QueueState.Bytes, bytes: QueueState.Bytes };
      return { socket, state, interfaceIndex: card.index };
    });
    this.description = `${mode} mode, ${isZeroCopy ? "zero-copy" : "copying"}, ${count} queue${count > 1 ? "s" : ""}`;
    keep(postNotice(card.name, this.description));
    this.#resources = cleanup.move();
  }

  /** Brings the filter up to date with the interface and the sockets. */
  follow(card: Card, listening: Endpoint[]): void {
    for (const { state } of this.queues) {
      const bytes = Buffer.from(bufferOf(state));
      bytes.writeUInt32LE(card.mtu, QueueState.Mtu);
      bytes.set(card.mac ?? [], QueueState.Mac);
    }
    const entries = addressesFor(card, listening);
    for (const map of ["sources", "destinations"] as const) update(this.#maps[map], this.#entries[map], entries[map]);
    this.#entries = entries;
  }

  close(): void {
    this.#resources.dispose();
  }
}

function attachInBestMode(program: number, { index }: Card): { link: number; mode: Mode } {
  try {
    return { link: attachProgram(program, index, "driver"), mode: "driver" };
  } catch {
    return { link: attachProgram(program, index, "generic"), mode: "generic" };
  }
}

function update(map: number, old: Entries, wanted: Entries): void {
  for (const [key, action] of wanted)
    if (old.get(key) !== action) setEntry(map, Uint8Array.fromHex(key), Uint8Array.of(action));
  for (const key of old.keys()) if (!wanted.has(key)) deleteEntry(map, Uint8Array.fromHex(key));
}
