import { Gateway } from '../../harness/gateway.js';
import { type Contender, envoyWorkers, model } from './contender.js';

/** `llmgw up` with its defaults, which check the key, meter the reply and log the request. */
export const llmgw: Contender = {
  name: 'llmgw',
  async start({ engineUrls, envoy }) {
    const config = {
      envoy: { workers: envoyWorkers },
      models: [{ name: model, endpoints: engineUrls.map((url) => ({ url })) }],
    };
    // A part that was restarted would have another process id, and its CPU would go uncounted.
    const gateway = await Gateway.start(config, ['--no-restart'], { LLMGW_ENVOY: envoy });
    const parts = Object.fromEntries(gateway.announced.processes.map(({ role, pid }) => [role, pid]));
    return {
      target: { urls: [gateway.url], model, apiKey: gateway.key },
      pids: { ...parts, up: gateway.command.pid },
      stop: () => gateway.stop(),
    };
  },
};
