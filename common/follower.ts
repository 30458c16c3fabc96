import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { DescMessage, DescMethodBiDiStreaming } from '@bufbuild/protobuf';
import { z } from 'zod';
import { type Address, formatAddress } from './address.js';
import type { MutualTls } from './config/schema.js';
import { messageOf } from './errors.js';
import { type Conversation, converse } from './grpc-client.js';
import type { Logger } from './logging.js';
import { Serial } from './serial.js';
import { StateFile } from './state-file.js';
import { epochHeader, storeHeader, storeIdPattern } from './term.js';

interface Parts {
  readonly addresses: readonly Address[];
  readonly tls: MutualTls | undefined;
  /** Where the highest epoch is kept, and the store that it belongs to. */
  readonly folder: string;
  readonly log: Logger;
}

interface Subject<Sent extends DescMessage, Received extends DescMessage> {
  readonly method: DescMethodBiDiStreaming<Sent, Received>;
  /** One call ends before the next begins. `received` ends as soon as a later leader is known. */
  readonly talk: (conversation: Conversation<Sent, Received>) => Promise<void>;
  /** A conversation has broken, or no address answers. A standby's silence beside a leader is no failure. */
  readonly onFailure?: (cause: string) => void;
  /** The pause between tries doubles up to this. */
  readonly maxPauseMs: number;
  readonly signal?: AbortSignal;
}

const firstPauseMs = 100;

/** While there is a leader, the others are still called this often: a frozen one does not say that it has been replaced. */
const lookoutMs = 1000;
const headerLimitMs = 10_000;

function storeFileIn(folder: string): StateFile<{ store: string }> {
  return new StateFile(join(folder, 'followed-store.json'), 1, z.object({ store: z.string().regex(storeIdPattern) }));
}

function epochFileIn(folder: string): StateFile<{ epoch: number }> {
  return new StateFile(join(folder, 'epoch.json'), 1, z.object({ epoch: z.int() }));
}

/** The follower in this folder will take the next leader that it meets, of whatever store and epoch. */
export async function forgetLeader(folder: string): Promise<void> {
  for (const { path } of [storeFileIn(folder), epochFileIn(folder)]) await rm(path, { force: true });
}

/**
 * Calls every control, and converses with the one that has the highest epoch. It never goes back to a lower one. It belongs to
 * its last leader's store, and says so in each call, so that a leader whose store has not inherited that one refuses it.
 */
export class Follower {
  #epoch = 0;
  #storeId: string | undefined;
  /** Aborted when the epoch rises. */
  #term = new AbortController();
  readonly #file: StateFile<{ epoch: number }>;
  readonly #writes = new Serial();
  readonly #refusedEpochs = new Map<Address, number>();

  private constructor(private readonly parts: Parts) {
    this.#file = epochFileIn(parts.folder);
  }

  /** The epoch outlives a restart, after which a deposed leader that is cut off from the database might answer first. */
  static async open(parts: Parts): Promise<Follower> {
    const follower = new Follower(parts);
    try {
      follower.#epoch = (await follower.#file.read())?.epoch ?? 0;
    } catch (error) {
      parts.log.error({ cause: messageOf(error) }, 'the last epoch is not known, so any leader is followed');
    }
    try {
      follower.#storeId = (await storeFileIn(parts.folder).read())?.store;
    } catch (error) {
      parts.log.error({ cause: messageOf(error) }, "the store is not known, so any store's leader is followed");
    }
    return follower;
  }

  /** Resolves only after the subject's signal. */
  async follow<Sent extends DescMessage, Received extends DescMessage>(
    subject: Subject<Sent, Received>,
  ): Promise<void> {
    const { addresses, tls } = this.parts;
    const { method, talk, onFailure, maxPauseMs, signal } = subject;
    const [turns, failing] = [new Serial(), new Set<Address>()];

    const keepCalling = async (address: Address): Promise<void> => {
      for (let pauseMs = firstPauseMs; !signal?.aborted; pauseMs = Math.min(2 * pauseMs, maxPauseMs)) {
        const attempt = { startMs: performance.now(), hasTalked: false };
        try {
          const named = this.#storeId;
          const headers: Record<string, string> = named === undefined ? {} : { [storeHeader]: named };
          await converse({ address, tls, headers }, method, async (stream) => {
            const theirs = await stream.headers(headerLimitMs);
            const store = String(theirs[storeHeader]);
            // The follower has joined another store since this call began, so this leader was asked the wrong question.
            if (named !== this.#storeId && store !== this.#storeId) throw new Error('the store has changed');
            const term = this.#accept(address, Number(theirs[epochHeader]));
            this.#join(store);
            failing.delete(address);
            attempt.hasTalked = true;
            await turns.run(() => (term.aborted || signal?.aborted ? undefined : talkDuring(term, stream, talk)));
          });
        } catch (error) {
          failing.add(address);
          if (attempt.hasTalked || failing.size === addresses.length) onFailure?.(messageOf(error));
        }
        if (performance.now() - attempt.startMs > lookoutMs) pauseMs = firstPauseMs;
        const isAnotherHeard = addresses.some((other) => other !== address && !failing.has(other));
        await sleep((isAnotherHeard ? lookoutMs : pauseMs) * (0.5 + Math.random()));
      }
    };
    await Promise.all(addresses.map(keepCalling));
  }

  /** From now on the store that this one has replaced cannot take the follower back. */
  #join(store: string): void {
    if (store === this.#storeId || !storeIdPattern.test(store)) return;
    this.#storeId = store;
    const { folder, log } = this.parts;
    this.#writes
      .run(() => storeFileIn(folder).write({ store }))
      .catch((error: unknown) => log.error({ cause: messageOf(error) }, "cannot keep the store's id on disk"));
  }

  #accept(address: Address, epoch: number): AbortSignal {
    const [control, { log }] = [formatAddress(address), this.parts];
    if (!Number.isSafeInteger(epoch)) throw new Error(`${control} names no epoch; is it control's address?`);
    if (epoch < this.#epoch) {
      const fix = `if it is the only leader, restart it; if that fails, remove ${this.#file.path} and restart this process`;
      if (this.#refusedEpochs.get(address) !== epoch)
        log.warn({ control, epoch, highest: this.#epoch, fix }, 'a control with an old epoch is refused');
      this.#refusedEpochs.set(address, epoch);
      throw new Error(`${control} has an old epoch`);
    }
    if (epoch > this.#epoch) {
      this.#term.abort();
      [this.#epoch, this.#term] = [epoch, new AbortController()];
      log.info({ control, epoch }, 'following the leader');
      this.#writes
        .run(() => this.#file.write({ epoch }))
        .catch((error: unknown) => log.error({ cause: messageOf(error) }, 'cannot keep the epoch on disk'));
    }
    return this.#term.signal;
  }
}

/** What has arrived but not been read when the term ends is dropped. */
async function talkDuring<Sent extends DescMessage, Received extends DescMessage>(
  term: AbortSignal,
  stream: Conversation<Sent, Received>,
  talk: Subject<Sent, Received>['talk'],
): Promise<void> {
  async function* received(): typeof stream.received {
    for await (const message of stream.received) {
      if (term.aborted) return;
      yield message;
    }
  }
  const leave = (): void => stream.cancel();
  term.addEventListener('abort', leave);
  try {
    await talk({ ...stream, received: received() });
  } catch (error) {
    if (!term.aborted) throw error;
  } finally {
    term.removeEventListener('abort', leave);
  }
}
