// What three pickers cost beside one, with the same traffic, Redis and PostgreSQL.
import { Admin } from '../../harness/admin.js';
import { Gateway } from '../../harness/gateway.js';
import { type Stores, Trio } from '../../harness/trio.js';
import { type Contender, envoyWorkers, model } from '../contenders/contender.js';
import { Client } from '../load/client.js';
import { warmUp } from '../load/warm-up.js';
import type { Scenario } from '../scenarios.js';

const short = { promptBytes: 2048, tokens: 16, isStreamed: false };
export const traffic = {
  busy: { ...short, name: '100 a second', perSecond: 100 },
  idle: { ...short, name: 'no requests', perSecond: 0 },
  /** What each of three gets. Only the one picker's figure is shown, but both get it, so that they are equally warm. */
  third: { ...short, name: '33 a second', perSecond: 33 },
};

/** Never reached, but every request must ask Redis. */
const limits = { rpm: 1e6, concurrency: 1e4 };

function withPickers(count: 1 | 3, stores: Stores, warmUpRequestsEach: number): Contender {
  return {
    name: `${count}`,
    async start({ engineUrls, envoy }) {
      const endpoints = engineUrls.map((url) => ({ url }));
      const config = { envoy: { workers: envoyWorkers }, models: [{ name: model, endpoints }] };
      const flags = ['--no-restart', ...(await stores.flagsFor(count))];
      const gateway = await Gateway.start(config, flags, { LLMGW_ENVOY: envoy });
      const trio = new Trio(gateway);
      const first = count === 1 ? 0 : await trio.coordinator();
      const pickers = trio.pickers.map(({ pid }, i) => [i === first ? 'coordinator' : `picker ${i}`, pid]);
      const { key } = await new Admin(gateway.announced).createKey(limits);
      const target = { urls: [gateway.url], model, apiKey: key };
      // Each picker's JIT must have seen as many requests.
      const client = new Client(target);
      await warmUp(client, short, count * warmUpRequestsEach)
        .catch((error: unknown) => gateway.stop().then(() => Promise.reject(error)))
        .finally(() => client.close());
      return {
        target,
        pids: { ...Object.fromEntries(pickers), envoy: gateway.pidOf('envoy'), control: gateway.pidOf('control') },
        stop: () => gateway.stop(),
      };
    },
  };
}

export function cpuScenario(stores: Stores, warmUpRequestsEach: number): Scenario {
  const contenders = [withPickers(1, stores, warmUpRequestsEach), withPickers(3, stores, warmUpRequestsEach)];
  return {
    name: 'pickers',
    compares: 'contenders',
    tokenMs: 0,
    contenders,
    traffic: Object.values(traffic),
  };
}
