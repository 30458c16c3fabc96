import { formatAddress } from '../../common/address.js';
import { packagePath } from '../../common/package.js';
import { answers } from './local-call.js';
import { freeAddress } from './ports.js';
import type { Supervisor } from './supervisor.js';

const slots = 128;

const demoModels = [
  { name: 'demo-small', replicas: 3, flags: [] },
  { name: 'demo-large', replicas: 1, flags: ['--token-ms', '25', '--prefill-tokens-per-sec', '8000'] },
];

/** Starts simulated engines, and returns the config's `models` for them. */
export function startDemoFleet(supervisor: Supervisor): Promise<object[]> {
  const startEngine = async (model: string, id: string, flags: readonly string[]): Promise<object> => {
    const address = await freeAddress();
    const url = `http://${formatAddress(address)}`;
    await supervisor.start({
      about: { role: 'sim', replica: id, url },
      command: process.execPath,
      args: [
        packagePath('dist/agent/sim/main.js'),
        ...['--port', String(address.port), '--model', model, '--slots', String(slots), ...flags],
      ],
      // The simulator reads vLLM's variable, which a GPU host may well have set.
      env: { ...process.env, VLLM_API_KEY: undefined },
      isReady: () => answers(`${url}/health`),
    });
    return { id, url, engine: 'vllm', pool: 'simulated', max_concurrency: slots };
  };
  return Promise.all(
    demoModels.map(async ({ name, replicas, flags }) => ({
      name,
      endpoints: await Promise.all(
        Array.from({ length: replicas }, (_, i) => startEngine(name, `${name}-${i + 1}`, flags)),
      ),
    })),
  );
}
