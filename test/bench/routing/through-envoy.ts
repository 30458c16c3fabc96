// The same measurements in real time.
import { setTimeout as sleep } from 'node:timers/promises';
import { defaultEngineSettings } from '../../../agent/sim/model/settings.js';
import { seededRandom } from '../../../common/random.js';
import { inParallel } from '../../harness/streams.js';
import type { Stores } from '../../harness/trio.js';
import { sum } from '../statistics.js';
import { type Flood, type Isolation, isolationOf, type Lengths } from './flood.js';
import { policies, type PolicyName } from './policies.js';
import { type FleetShape, type Replayed, summarise } from './replay.js';
import { type Reply, type Setup, type Stack, withStack } from './stack.js';
import { bodyOf, exponential, type Trace } from './trace.js';

/** With three pickers, they take the requests in turn. */
export function replayThroughEnvoy(
  trace: Trace,
  policy: PolicyName,
  fleet: FleetShape,
  stores?: Stores,
): Promise<Replayed> {
  const flags = {
    slots: fleet.slots,
    'kv-tokens': fleet.cacheTokens,
    'max-model-len': Math.min(fleet.cacheTokens, 2 ** 20),
  };
  return withStack({ replicas: fleet.replicas, flags, router: policies[policy], stores }, async ({ sims, send }) => {
    const startMs = performance.now();
    const sent: Promise<Reply>[] = [];
    for (const one of trace.requests) {
      await sleep(Math.max(0, startMs + one.atMs / fleet.speed - performance.now()));
      sent.push(
        send(bodyOf({ ...one, outputTokens: Math.max(1, one.outputTokens) }, trace.blockTokens), {}, sent.length),
      );
    }
    const whole = (await Promise.all(sent)).filter(({ isWhole }) => isWhole);
    const stats = await Promise.all(sims.map((sim) => sim.stats()));
    const hitRate = sum(stats.map((one) => one.cached_tokens)) / sum(stats.map((one) => one.prompt_tokens));
    return { hitRate, ...summarise(whole, trace.requests.length, fleet.replicas) };
  });
}

/** Everything runs at half speed, or two cores could not carry the tokens of four engines. */
const slowdown = 2;

export function slowedFleet({ replicas, engine }: Flood['fleet']): Pick<Setup, 'replicas' | 'flags'> {
  const { slots, tokenMs, prefillTokensPerSec } = { ...defaultEngineSettings, ...engine };
  return {
    replicas,
    flags: { slots, 'token-ms': tokenMs * slowdown, 'prefill-tokens-per-sec': prefillTokensPerSec / slowdown },
  };
}

/** Every prompt is new to the engines. */
export class Sender {
  #prompts = 0;
  readonly #lengths = seededRandom(1);

  constructor(private readonly stack: Stack) {}

  send(headers: object, { promptTokens, outputTokens }: Lengths, picker: number): Promise<Reply> {
    const body = bodyOf({ promptTokens, outputTokens, blockIds: [this.#prompts++] }, promptTokens);
    return this.stack.send(body, headers, picker);
  }

  /** A cold process would be slow in every run alike, and hide the difference. */
  async warmUp(count = 1000): Promise<void> {
    await inParallel({ count, width: 8 }, () => this.send({}, { promptTokens: 10, outputTokens: 2 }, this.#prompts));
  }

  /** By half either way. */
  varied({ promptTokens, outputTokens }: Lengths): Lengths {
    const around = (mean: number): number => Math.ceil(mean * (0.5 + this.#lengths()));
    return { promptTokens: around(promptTokens), outputTokens: around(outputTokens) };
  }
}

/**
 * All the clients connect at once, and for a moment platinum waits for the gateway's CPU. So both figures are given.
 * With three pickers, bronze comes through one, platinum through another, and the third decides.
 */
export async function floodThroughEnvoy(
  { fleet, bronze, platinum }: Flood,
  seconds: number,
  stores?: Stores,
): Promise<[string, Isolation][]> {
  const run = (kind: keyof Isolation['ttftP99Ms']) =>
    withStack(
      { ...slowedFleet(fleet), router: { admission: { enabled: kind !== 'withoutAdmission' } }, stores },
      async (stack) => {
        const [sender, arrivals] = [new Sender(stack), seededRandom(-1)];
        await sender.warmUp(stores ? 3000 : 1000);

        const endMs = performance.now() + seconds * 1000;
        void inParallel({ count: kind === 'idle' ? 0 : bronze.clients }, async () => {
          while (performance.now() < endMs) await sender.send({ 'x-llmgw-band': 'bronze' }, sender.varied(bronze), 1);
        });
        const sent: Promise<Reply>[] = [];
        let inFirstSecond = 0;
        while (performance.now() < endMs) {
          if (endMs - performance.now() > (seconds - 1) * 1000) inFirstSecond++;
          sent.push(sender.send({ 'x-llmgw-band': 'platinum' }, platinum, 2));
          await sleep(
            Math.min(exponential((1000 * slowdown) / platinum.perSecond, arrivals), endMs - performance.now()),
          );
        }
        const stats = await Promise.all(stack.sims.map((sim) => sim.stats()));
        return {
          inFirstSecond,
          ttftsMs: (await Promise.all(sent)).map(({ isWhole, ttftMs }) => (isWhole ? ttftMs : Infinity)),
          work: sum(stats.map((one) => one.prompt_tokens + one.completion_tokens)),
        };
      },
    );
  const runs = {
    idle: await run('idle'),
    flooded: await run('flooded'),
    withoutAdmission: await run('withoutAdmission'),
  };
  const later = { ...runs.flooded, ttftsMs: runs.flooded.ttftsMs.slice(runs.flooded.inFirstSecond) };
  return [
    ['standard, Envoy', isolationOf(runs)],
    ["after the flood's first second", isolationOf({ ...runs, flooded: later })],
  ];
}
