import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { asBuffer } from '../../common/bytes.js';
import type { CancelTimer, Clock } from '../../common/clock.js';
import { packagePath } from '../../common/package.js';
import { sum } from '../../common/sum.js';
import { type Refusal, refuse } from './refusal.js';
import type { InferenceRequest, readRequest } from './request.js';

export type Job = Parameters<typeof readRequest>;

export interface Reading {
  readonly body: Buffer;
  readonly request: InferenceRequest | Refusal;
}

export interface PendingRead {
  /** It never settles if the job is withdrawn before its turn. */
  readonly reading: Promise<Reading>;
  readonly withdraw: () => void;
}

interface Waiter {
  readonly job: Job;
  readonly resolve: (reading: Reading) => void;
  readonly reject: (error: unknown) => void;
  readonly cancelTimer: CancelTimer;
}

const overloaded: Refusal = {
  ...refuse(503, 'gateway_overloaded', 'The gateway has too many large bodies to read.'),
  retryAfterSeconds: 1,
};

/** Reads large bodies on a thread of their own, which starts with the first. Tenants take turns. */
export class LargeBodyReader {
  /** The tenant whose turn is next comes first. */
  readonly #waiting = new Map<string, Set<Waiter>>();
  #isReading = false;
  #worker: Worker | undefined;

  constructor(
    private readonly clock: Pick<Clock, 'after'>,
    /** One tenant may take half. */
    private readonly maxWaitingBytes = 512 * 2 ** 20,
  ) {}

  /**
   * The body's memory is moved, not copied. Afterwards only the reading's body may be used. It is refused if there is no room for
   * it, or if its turn has not come within `patienceMs`.
   */
  read(tenant: string, job: Job, patienceMs: number): PendingRead {
    const [, body] = job;
    let withdraw = (): void => undefined;
    const reading = new Promise<Reading>((resolve, reject) => {
      if (!this.#hasRoom(tenant, body.length)) {
        resolve({ body, request: overloaded });
        return;
      }
      const cancelTimer = this.clock.after(patienceMs, () => {
        withdraw();
        resolve({ body, request: overloaded });
      });
      const waiter = { job, resolve, reject, cancelTimer };
      this.#waiting.set(tenant, (this.#waiting.get(tenant) ?? new Set<Waiter>()).add(waiter));
      withdraw = () => this.#remove(tenant, waiter);
    });
    if (!this.#isReading) void this.#readAll();
    return { reading, withdraw };
  }

  /** The bodies are large, so those that wait are few. */
  #hasRoom(tenant: string, bytes: number): boolean {
    const bytesOf = (name: string): number => sum([...(this.#waiting.get(name) ?? [])].map(({ job }) => job[1].length));
    const [own, all] = [bytesOf(tenant), sum([...this.#waiting.keys()].map(bytesOf))];
    return own + bytes <= this.maxWaitingBytes / 2 && all + bytes <= this.maxWaitingBytes;
  }

  #remove(tenant: string, waiter: Waiter): void {
    waiter.cancelTimer();
    const own = this.#waiting.get(tenant);
    if (own?.delete(waiter) && own.size === 0) this.#waiting.delete(tenant);
  }

  async #readAll(): Promise<void> {
    this.#isReading = true;
    // A map's iterator also visits what is added meanwhile.
    for (const [tenant, [waiter]] of this.#waiting) {
      if (!waiter) continue;
      this.#remove(tenant, waiter);
      await this.#onThread(waiter.job).then(waiter.resolve, waiter.reject);
      const rest = this.#waiting.get(tenant);
      if (rest && this.#waiting.delete(tenant)) this.#waiting.set(tenant, rest);
    }
    this.#isReading = false;
  }

  async #onThread(job: Job): Promise<Reading> {
    const worker = (this.#worker ??= this.#start());
    worker.postMessage(job, [job[1].buffer as ArrayBuffer]);
    const [{ body, request }] = (await once(worker, 'message')) as [Reading];
    return { body: asBuffer(body), request };
  }

  /** A fault ends the thread, and fails the one job that it had. */
  #start(): Worker {
    const worker = new Worker(packagePath('dist/picker/openai/reader-thread.js'));
    worker.on('error', () => (this.#worker = undefined)).unref();
    return worker;
  }
}
