// The same measurements in real time: `llmgw up`, real Envoy, and `llmgw-sim` processes.
import { Agent, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { defaultEngineSettings } from '../../../agent/sim/model/settings.js';
import { seededRandom } from '../../../common/random.js';
import { Gateway } from '../../harness/gateway.js';
import { Sim } from '../../harness/sim.js';
import { inParallel } from '../../harness/streams.js';
import { Teardown } from '../machine/teardown.js';
import { sum } from '../statistics.js';
import { type Flood, type Isolation, isolationOf } from './flood.js';
import { policies, type PolicyName } from './policies.js';
import { type FleetShape, type Replayed, summarise } from './replay.js';
import { bodyOf, exponential, type Trace } from './trace.js';

interface Reply {
  readonly isWhole: boolean;
  readonly ttftMs: number;
  readonly replica: string;
}

interface Stack {
  readonly sims: readonly Sim[];
  send(body: Buffer, headers?: object): Promise<Reply>;
}

interface Setup {
  readonly replicas: number;
  readonly flags: { slots: number } & Record<string, number>;
  readonly router: object;
}

async function withStack<Result>(
  { replicas, flags, router }: Setup,
  use: (stack: Stack) => Promise<Result>,
): Promise<Result> {
  const teardown = new Teardown();
  const agent = new Agent({ keepAlive: true });
  try {
    const sims = await inParallel({ count: replicas }, async () => {
      const sim = await Sim.start(flags);
      teardown.add([sim.command.pid], () => sim.stop());
      return sim;
    });
    const endpoints = sims.map(({ url }) => ({ url, max_concurrency: flags.slots }));
    const config = { log_level: 'warn', envoy: { workers: 1 }, router, models: [{ name: 'm', endpoints }] };
    const gateway = await Gateway.start(config, ['--no-auth']);
    teardown.add([gateway.command.pid], () => gateway.stop());

    const send: Stack['send'] = (body, headers = {}) =>
      new Promise((resolve) => {
        const startMs = performance.now();
        let [ttftMs, replica, tail] = [Infinity, '', ''];
        const sent = request(`${gateway.url}/v1/chat/completions`, { method: 'POST', agent, headers: { ...headers } });
        sent.on('response', (response) => {
          replica = String(response.headers['x-llmgw-replica']);
          response.once('data', () => (ttftMs = performance.now() - startMs)).on('error', () => undefined);
          response.on(
            'data',
            (chunk: Buffer) => (tail = tail.slice(-16) + chunk.toString('latin1', chunk.length - 16)),
          );
        });
        sent
          .on('error', () => undefined)
          .on('close', () => resolve({ isWhole: tail.includes('[DONE]'), ttftMs, replica }));
        sent.end(body);
      });
    return await use({ sims, send });
  } finally {
    agent.destroy();
    await teardown.run();
  }
}

export function replayThroughEnvoy(trace: Trace, policy: PolicyName, fleet: FleetShape): Promise<Replayed> {
  const flags = {
    slots: fleet.slots,
    'kv-tokens': fleet.cacheTokens,
    'max-model-len': Math.min(fleet.cacheTokens, 2 ** 20),
  };
  return withStack({ replicas: fleet.replicas, flags, router: policies[policy] }, async ({ sims, send }) => {
    const startMs = performance.now();
    const sent: Promise<Reply>[] = [];
    for (const one of trace.requests) {
      await sleep(Math.max(0, startMs + one.atMs / fleet.speed - performance.now()));
      sent.push(send(bodyOf({ ...one, outputTokens: Math.max(1, one.outputTokens) }, trace.blockTokens)));
    }
    const whole = (await Promise.all(sent)).filter(({ isWhole }) => isWhole);
    const stats = await Promise.all(sims.map((sim) => sim.stats()));
    const hitRate = sum(stats.map((one) => one.cached_tokens)) / sum(stats.map((one) => one.prompt_tokens));
    return { hitRate, ...summarise(whole, trace.requests.length, fleet.replicas) };
  });
}

/** Everything runs at half speed, or two cores could not carry the tokens of four engines. */
const slowdown = 2;

/** All the clients connect at once, and for a moment platinum waits for the gateway's CPU. So both figures are given. */
export async function floodThroughEnvoy(
  { fleet, bronze, platinum }: Flood,
  seconds: number,
): Promise<[string, Isolation][]> {
  const engine = { ...defaultEngineSettings, ...fleet.engine };
  const flags = {
    slots: engine.slots,
    'token-ms': engine.tokenMs * slowdown,
    'prefill-tokens-per-sec': engine.prefillTokensPerSec / slowdown,
  };
  const run = (kind: keyof Isolation['ttftP99Ms']) =>
    withStack(
      { replicas: fleet.replicas, flags, router: { admission: { enabled: kind !== 'withoutAdmission' } } },
      async ({ sims, send }) => {
        const [lengths, arrivals] = [seededRandom(1), seededRandom(-1)];
        let prompts = 0;
        const sendAs = (band: string, promptTokens: number, outputTokens: number): Promise<Reply> =>
          send(bodyOf({ promptTokens, outputTokens, blockIds: [prompts++] }, promptTokens), { 'x-llmgw-band': band });
        // A cold process would be slow in every run alike, and hide the difference.
        await inParallel({ count: 1000, width: 8 }, () => sendAs('silver', 10, 2));

        const endMs = performance.now() + seconds * 1000;
        const around = (mean: number): number => Math.ceil(mean * (0.5 + lengths()));
        void inParallel({ count: kind === 'idle' ? 0 : bronze.clients }, async () => {
          while (performance.now() < endMs)
            await sendAs('bronze', around(bronze.promptTokens), around(bronze.outputTokens));
        });
        const sent: Promise<Reply>[] = [];
        let inFirstSecond = 0;
        while (performance.now() < endMs) {
          if (endMs - performance.now() > (seconds - 1) * 1000) inFirstSecond++;
          sent.push(sendAs('platinum', platinum.promptTokens, platinum.outputTokens));
          await sleep(
            Math.min(exponential((1000 * slowdown) / platinum.perSecond, arrivals), endMs - performance.now()),
          );
        }
        const stats = await Promise.all(sims.map((sim) => sim.stats()));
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
