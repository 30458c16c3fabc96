import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Call, type Key, promptTokens } from './client.js';
import type { Dice } from './dice.js';
import type { Rig } from './rig/rig.js';
import { waitUntil } from './wait.js';

/** In requests. Each divides by the number of pickers, so that their shares add up to it. */
export const limits = { concurrency: 3, rpm: 12, budget: 12 };

const kinds = {
  free: { clients: 6, settings: {}, refusal: undefined },
  concurrency: { clients: 8, settings: { concurrency: limits.concurrency }, refusal: 'concurrency_limit_exceeded' },
  rpm: { clients: 2, settings: { rpm: limits.rpm }, refusal: 'rate_limit_exceeded' },
  budget: { clients: 2, settings: { budget: limits.budget * promptTokens }, refusal: 'budget_exceeded' },
};

type Kind = keyof typeof kinds;

const maxCallsPerClient = 3000;

/** The clients of one fault. They have keys of their own, so that the fault strikes while each limit is being reached. */
export class Load {
  readonly calls: Call[] = [];
  readonly #clients: Promise<void>[] = [];
  readonly #abort = new AbortController();
  #stalledUrl: string | undefined;
  #isStopping = false;

  private constructor(
    private readonly rig: Rig,
    readonly keys: Record<Kind, Key>,
  ) {
    setMaxListeners(0, this.#abort.signal);
  }

  static async prepare(rig: Rig): Promise<Load> {
    const keys = {};
    await waitUntil('every picker has new keys', async () => {
      const admin = await rig.admin();
      for (const [name, { settings }] of Object.entries(kinds)) {
        keys[name] = await admin.call('POST', '/keys', { name, settings });
        if (keys[name].warnings.length > 0) throw new Error(keys[name].warnings.join());
      }
      return true;
    });
    return new Load(rig, keys);
  }

  /** Requests that went wrong. A refusal by the key's own limit did not. */
  get failures(): Call[] {
    return this.calls.filter((call) => !['open', 'served', 'left'].includes(call.ending) && !this.isLimited(call));
  }

  isLimited({ order, status, cause }: Call): boolean {
    return (
      status === 429 &&
      Object.entries(kinds).some(([kind, { refusal }]) => this.keys[kind] === order.key && refusal === cause)
    );
  }

  of(kind: Kind): Call[] {
    return this.calls.filter(({ order }) => order.key === this.keys[kind]);
  }

  /** Opens a stream through each Envoy and picker in turn, and stalls their engine, so that they last as long as any fault. */
  async holdStreams(): Promise<void> {
    const { envoys, pickers } = this.rig;
    const url = (await this.rig.fleet()).replicas.find(({ model }) => model === 'held')?.url;
    const order = { key: this.keys.free, model: 'held', tokens: 60, stream: true };
    // On a starved machine one may end before the stall.
    await waitUntil('every held stream is open', async () => {
      await this.releaseStreams();
      await waitUntil('earlier ones have ended', () => this.calls.every(({ ending }) => ending !== 'open'));
      const held = envoys.flatMap(({ name: envoy }) =>
        pickers.map((_, i) => this.send({ ...order, client: `held-${envoy}-${i}`, envoy })),
      );
      await waitUntil('they have begun', () => held.every((call) => call.hasBegun || call.ending !== 'open'));
      await stall((this.#stalledUrl = url), true);
      return held.every(({ ending }) => ending === 'open');
    });
  }

  async releaseStreams(): Promise<void> {
    const url = this.#stalledUrl;
    this.#stalledUrl = undefined;
    // The fault may have killed the engine.
    if (url) await stall(url, false).catch(() => {});
  }

  start(dice: Dice): void {
    const { envoys } = this.rig;
    for (const [kind, { clients }] of Object.entries(kinds)) {
      for (let i = 0; i < clients; i++) {
        const client = `${kind}-${i}`;
        this.#clients.push(this.#run(client, envoys[i % envoys.length].name, kind, dice.for(client)));
      }
    }
  }

  send(order: Call['order']): Call {
    const call = new Call(this.rig.gateways[order.envoy], order, this.#abort.signal);
    this.calls.push(call);
    return call;
  }

  /** Waits until this many requests, sent from now on, have been served. It is how faults measure time. */
  async serves(count: number, envoy?: string): Promise<void> {
    const from = this.calls.length;
    const counts = ({ ending, order }: Call) => ending === 'served' && order.envoy === (envoy ?? order.envoy);
    await waitUntil(`${count} more requests are served`, () => this.calls.slice(from).filter(counts).length >= count);
  }

  /** Lets the open requests end. */
  async finish(): Promise<void> {
    this.#isStopping = true;
    await waitUntil('every request has ended', () => {
      const open = this.calls.filter(({ ending }) => ending === 'open');
      if (open.length > 0) throw new Error(open.join('\n'));
      return true;
    });
  }

  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#abort.abort();
    await Promise.all([this.releaseStreams(), ...this.#clients]);
  }

  async #run(client: string, envoy: string, kind: Kind, dice: Dice): Promise<void> {
    for (let i = 0; i < maxCallsPerClient && !this.#isStopping; i++) {
      const stream = dice.between(0, 3) > 0;
      const leaves = kind === 'free' && stream && dice.between(0, 5) === 0;
      const tokens = dice.between(4, 16);
      const call = this.send({ client, envoy, key: this.keys[kind], model: 'busy', tokens, stream, leaves });
      await call.ended;
      // A client backs off, which keeps the load light while requests are refused.
      if (call.status !== 200) await sleep(dice.between(200, 400));
    }
  }
}

async function stall(url: string | undefined, stall: boolean): Promise<void> {
  await (await fetch(`${url}/sim/faults`, { method: 'PUT', body: JSON.stringify({ stall }) })).text();
}
