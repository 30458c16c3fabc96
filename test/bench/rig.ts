import { Sim } from '../harness/sim.js';
import { type Contender, model, type RunningContender } from './contenders/contender.js';
import { Client, type Target } from './load/client.js';
import { type Cores, onContendersCore } from './machine/cores.js';
import { descendantsOf } from './machine/cpu-time.js';
import { Teardown } from './machine/teardown.js';

export interface Effort {
  readonly rounds: number;
  readonly seconds: number;
  readonly warmUpRequests: number;
  /** Of a study's counts and lengths. */
  readonly scale: number;
}

/** Only enough to show that every reply arrives whole. */
export const quickEffort: Effort = { rounds: 1, seconds: 0.5, warmUpRequests: 0, scale: 0.005 };

export interface Setting {
  readonly envoy: string;
  readonly cores: Cores;
  readonly effort: Effort;
  readonly signal: AbortSignal;
  say(message: string): void;
}

export const engineCount = 2;
const slots = 5000;

/** Engines that never queue, prefill or slow down hide as little as they can of a contender's delay. */
const tireless = {
  model,
  slots,
  'token-ms': 0,
  'batch-slowdown': 0,
  'prefill-tokens-per-sec': 0,
  'step-tokens': 2 ** 20,
  'max-model-len': 2 ** 20,
  'block-size': 1024,
  'kv-tokens': 2e7,
};

/** The processes and connections of one measurement. */
export class Rig {
  /** The load generator and the engines. */
  readonly loadPids: Record<string, number> = { generator: process.pid };
  readonly teardown = new Teardown();

  constructor(private readonly setting: Setting) {}

  async startEngines(flags: Record<string, number> = {}, count = engineCount): Promise<Sim[]> {
    const engines: Sim[] = [];
    while (engines.length < count) {
      const engine = await Sim.start({ ...tireless, ...flags });
      this.teardown.add([engine.command.pid], () => engine.stop());
      this.loadPids[engine.url] = engine.command.pid;
      engines.push(engine);
    }
    return engines;
  }

  async start(
    contender: Contender,
    engines: { engineUrls: readonly string[]; otherEngineUrl?: string },
  ): Promise<RunningContender> {
    const [{ envoy, cores, signal }, { teardown }] = [this.setting, this];
    signal.throwIfAborted();
    const running = await onContendersCore(cores, () =>
      contender.start({ ...engines, slots, envoy, teardown, signal }),
    );
    const pids = Object.values(running.pids).flatMap((pid) => [pid, ...descendantsOf(pid)]);
    teardown.add(pids, () => running.stop());
    return running;
  }

  connect(target: Target): Client {
    const client = new Client(target);
    const close = (): void => client.close();
    this.setting.signal.addEventListener('abort', close);
    this.teardown.add([], async () => {
      this.setting.signal.removeEventListener('abort', close);
      close();
    });
    return client;
  }
}

/** Stops what the work has started, whatever happens. */
export async function withRig<Result>(setting: Setting, work: (rig: Rig) => Promise<Result>): Promise<Result> {
  const rig = new Rig(setting);
  try {
    return await work(rig);
  } finally {
    await rig.teardown.run();
    // Ctrl-C reaches the children too, and may reach them first. Whatever failed then is only its echo.
    setting.signal.throwIfAborted();
  }
}
