import { Admin } from '../../harness/admin.js';
import { Gateway } from '../../harness/gateway.js';
import { Stores } from '../../harness/trio.js';
import type { Target } from '../load/client.js';
import { type Contender, envoyWorkers, model, otherModel } from './contender.js';

/** Never reached, but every request is counted against each in Redis. */
const limits = { rpm: 1e6, tpm: 2e9, concurrency: 1e4, budget: 1e12 };

/** As in production: it checks a key and its limits, routes by cache, meters, logs, and stores usage in PostgreSQL. */
export const llmgw: Contender = {
  name: 'llmgw',
  async start({ engineUrls, slots, envoy, otherEngineUrl }) {
    const modelOf = (name: string, urls: readonly string[]): object => ({
      name,
      endpoints: urls.map((url) => ({ url, engine: 'vllm', served_model: model, max_concurrency: slots })),
    });
    const models = [modelOf(model, engineUrls), ...(otherEngineUrl ? [modelOf(otherModel, [otherEngineUrl])] : [])];
    const config = { envoy: { workers: envoyWorkers }, models };
    const stores = await Stores.start();
    // A part that was restarted would have another process id, and its CPU would go uncounted.
    const flags = ['--no-restart', ...(await stores.flagsFor(1))];
    const gateway = await Gateway.start(config, flags, { LLMGW_ENVOY: envoy }).catch(async (error: unknown) => {
      await stores.stop();
      throw error;
    });
    const parts = Object.fromEntries(gateway.announced.processes.map(({ role, pid }) => [role, pid]));
    const [redis = NaN, postgres = NaN] = stores.pids;
    const targetOf = async (name: string): Promise<Target> => {
      const { key } = await new Admin(gateway.announced).call('POST', '/keys', { name, settings: limits });
      return { urls: [gateway.url], model: name, apiKey: key };
    };
    return {
      target: await targetOf(model),
      otherTarget: otherEngineUrl ? await targetOf(otherModel) : undefined,
      pids: { ...parts, redis, postgres, up: gateway.command.pid },
      stop: () => gateway.stop().then(() => stores.stop()),
    };
  },
};
