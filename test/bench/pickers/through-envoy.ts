// Fairness and failover in real time, with each of three pickers behind an Envoy of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { inParallel } from '../../harness/streams.js';
import type { Stores } from '../../harness/trio.js';
import { standardFlood } from '../routing/flood.js';
import { withStack } from '../routing/stack.js';
import { Sender, slowedFleet } from '../routing/through-envoy.js';
import { quantile } from '../statistics.js';

/** The tokens of a tenant with ten times the clients, on two pickers, over those of a tenant on the third. */
export function sharesThroughEnvoy(seconds: number, stores: Stores): Promise<number> {
  const fleet = slowedFleet({ replicas: 2, engine: { slots: 16 } });
  return withStack({ ...fleet, router: { admission: { queue_ttl: '50m' } }, stores }, async (stack) => {
    const sender = new Sender(stack);
    const tokens = { greedy: 0, modest: 0 };
    let isOver = false;
    const keepSending = async (tenant: keyof typeof tokens, picker: number): Promise<void> => {
      while (!isOver) {
        const lengths = sender.varied({ promptTokens: 400, outputTokens: 50 });
        const { isWhole } = await sender.send({ 'x-llmgw-tenant': tenant }, lengths, picker);
        if (isWhole) tokens[tenant] += lengths.promptTokens + lengths.outputTokens;
      }
    };
    for (let i = 0; i < 500; i++) void keepSending('greedy', i % 2);
    for (let i = 0; i < 50; i++) void keepSending('modest', 2);
    // The first to arrive fill the engines before there is any backlog.
    await sleep(100 * seconds);
    Object.assign(tokens, { greedy: 0, modest: 0 });
    await sleep(1000 * seconds);
    isOver = true;
    return tokens.greedy / tokens.modest;
  });
}

export interface Failover {
  /** From the signal until every platinum request that it held up has its first token. */
  readonly recoveryMs: number;
  readonly slowestTtftMs: { readonly before: number; readonly after: number };
  readonly failed: number;
}

const probeEveryMs = 200;
export const recoveryLimitMs = 2000;

/** The standard flood comes through the two pickers that survive. `after` counts from two seconds after the signal. */
export function failoverThroughEnvoy(signal: NodeJS.Signals, seconds: number, stores: Stores): Promise<Failover> {
  const { fleet, bronze, platinum } = standardFlood;
  return withStack({ ...slowedFleet(fleet), router: {}, stores }, async (stack) => {
    const sender = new Sender(stack);
    await sender.warmUp(100 * seconds);
    let [isOver, failed] = [false, 0];
    void inParallel({ count: bronze.clients }, async (i) => {
      while (!isOver) {
        const { isWhole } = await sender.send({ 'x-llmgw-band': 'bronze' }, sender.varied(bronze), 1 + (i % 2));
        if (!isWhole && !isOver) failed++;
      }
    });
    const probe = async (forMs: number) => {
      const replies = [];
      for (const endMs = performance.now() + forMs; performance.now() < endMs; await sleep(probeEveryMs)) {
        const sentAtMs = performance.now();
        const reply = sender.send({ 'x-llmgw-band': 'platinum' }, platinum, 1 + (replies.length % 2));
        replies.push(reply.then((fields) => ({ ...fields, sentAtMs })));
      }
      return replies;
    };

    const early = await probe(500 * seconds);
    const before = await probe(1000 * seconds);
    const signalledAtMs = performance.now();
    process.kill(stack.coordinatorPid, signal);
    const [during, after] = [await probe(recoveryLimitMs), await probe(1000 * seconds)];
    if (signal === 'SIGSTOP') process.kill(stack.coordinatorPid, 'SIGCONT');

    const slowest = async (replies: typeof before): Promise<number> =>
      quantile(
        (await Promise.all(replies)).map(({ ttftMs }) => ttftMs),
        1,
      );
    const slowestTtftMs = { before: await slowest(before), after: await slowest(after) };
    // The first was sent at the signal, and so was held up however briefly.
    const heldUp = (await Promise.all(during)).filter(
      ({ ttftMs }, i) => i === 0 || ttftMs > 1.5 * slowestTtftMs.before,
    );
    const all = await Promise.all([...early, ...before, ...during, ...after]);
    isOver = true;
    return {
      recoveryMs: Math.max(...heldUp.map(({ sentAtMs, ttftMs }) => sentAtMs + ttftMs - signalledAtMs)),
      slowestTtftMs,
      failed: failed + all.filter(({ isWhole }) => !isWhole).length,
    };
  });
}
