/** `[xdp]`, as the main thread holds it. Whenever an interface is not attached, the sockets serve it. */
import type { Log } from "../../observe/log.ts";
import { messageOf } from "../../system/errors.ts";
import type { Endpoint } from "../../wire/address.ts";
import { Attachment } from "./attachment.ts";
import { readCards } from "./card.ts";
import { type Fault, faultIn, faultOf, OTHER_PROGRAM } from "./faults.ts";
import type { XdpQueue } from "./listener.ts";

/** The kernel frees a closed socket's queue and locked memory a little later. */
const RELEASE = { errors: ["EBUSY", "ENOBUFS"], tries: 40, pauseMs: 50 };

/** This error is temporary, so the next round tries again. */
const OUT_OF_DESCRIPTORS = "EMFILE";

export interface XdpParts {
  listening: () => Endpoint[];
  /** Resolves once each worker reads the queues that are now its own, and no others. */
  tellWorkers: () => Promise<void>;
  log: Log;
}

export class XdpInterfaces {
  #attached: Attachment[] = [];

  constructor(
    private readonly names: string[],
    private readonly parts: XdpParts,
  ) {}

  get queues(): XdpQueue[] {
    return this.#attached.flatMap(({ queues }) => queues);
  }

  /** Throws with the cause and the fix. */
  async attach(): Promise<void> {
    for (const name of new Set(this.names)) {
      const attachment = await attachTo(name);
      this.#attached.push(attachment);
      attachment.follow(attachment.card, this.parts.listening());
      this.parts.log.notice(`XDP on ${name}: ${attachment.description}`);
    }
    await this.parts.tellWorkers();
  }

  /** The workers first answer what is in the rings. */
  async detach(attachments: Attachment[] = this.#attached): Promise<void> {
    this.#attached = this.#attached.filter((each) => !attachments.includes(each));
    await this.parts.tellWorkers();
    for (const attachment of attachments) attachment.close();
  }

  /** Call it once a second. A filter that cannot be kept up to date might take what it should not. */
  maintain(): void {
    for (const attachment of this.#attached) {
      const { name, index } = attachment.card;
      try {
        const cards = readCards();
        const card = cards.find((each) => each.index === index);
        if (card === undefined) throw new Error("the interface is gone");
        const fault = faultIn(card.name, cards);
        if (fault !== undefined) throw new Error(fault.detail);
        attachment.follow(card, this.parts.listening());
      } catch (error) {
        if (messageOf(error) === OUT_OF_DESCRIPTORS) return;
        this.parts.log.error(`XDP on ${name} has ended (${messageOf(error)}); the sockets serve it until a restart`);
        void this.detach([attachment]);
      }
    }
  }
}

async function attachTo(name: string): Promise<Attachment> {
  const failure = ({ detail, fix }: Fault): Error => new Error(`cannot use XDP on ${name}: ${detail}; ${fix}`);
  const cards = readCards();
  const card = cards.find((each) => each.name === name);
  const fault = faultIn(name, cards);
  if (fault !== undefined || card === undefined || card.hasXdpProgram) throw failure(fault ?? OTHER_PROGRAM);
  for (let tries = 1; ; tries++) {
    try {
      return new Attachment(card);
    } catch (error) {
      if (tries === RELEASE.tries || !RELEASE.errors.includes(messageOf(error))) throw failure(faultOf(error));
      await Bun.sleep(RELEASE.pauseMs);
    }
  }
}
