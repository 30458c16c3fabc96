import { seededRandom } from '../../../common/random.js';
import { ticket, VirtualGateway, type VirtualSetup } from '../../harness/virtual-gateway.js';
import { quantile } from '../statistics.js';
import { exponential } from './trace.js';

interface Lengths {
  readonly promptTokens: number;
  readonly outputTokens: number;
}

export interface Flood {
  readonly fleet: VirtualSetup;
  /** Each of these clients sends its next request when the last has ended. Lengths vary by half around these. */
  readonly bronze: Lengths & { readonly clients: number; readonly streamed: boolean };
  /** Poisson arrivals, all of one length, so that only waiting can move their p99. */
  readonly platinum: Lengths & { readonly perSecond: number };
}

export const standardFlood: Flood = {
  fleet: { replicas: 4, engine: { slots: 32 } },
  bronze: { clients: 500, streamed: true, promptTokens: 1000, outputTokens: 300 },
  platinum: { perSecond: 2, promptTokens: 1000, outputTokens: 100 },
};

export interface Isolation {
  readonly ttftP99Ms: { readonly idle: number; readonly flooded: number; readonly withoutAdmission: number };
  /** The fleet's tokens with admission, over its tokens without. */
  readonly workKept: number;
}

type FloodRun = (kind: keyof Isolation['ttftP99Ms']) => { ttftsMs: number[]; work: number };

export function isolationOf(runs: Record<keyof Isolation['ttftP99Ms'], ReturnType<FloodRun>>): Isolation {
  const p99 = (kind: keyof typeof runs): number => quantile(runs[kind].ttftsMs, 0.99);
  return {
    ttftP99Ms: { idle: p99('idle'), flooded: p99('flooded'), withoutAdmission: p99('withoutAdmission') },
    workKept: runs.flooded.work / runs.withoutAdmission.work,
  };
}

/** On virtual time. The flood starts at once, and its start counts. */
export function measureIsolation({ fleet, bronze, platinum }: Flood, { seconds = 600, seed = 1 } = {}): Isolation {
  const run: FloodRun = (kind) => {
    const gateway = new VirtualGateway({
      ...fleet,
      engine: { blockSize: 128, ...fleet.engine },
      router: kind === 'withoutAdmission' ? { admission: { enabled: false } } : fleet.router,
    });
    const [lengths, arrivals] = [seededRandom(seed), seededRandom(-seed)];
    const around = (mean: number): number => Math.ceil(mean * (0.5 + lengths()));
    const sendBronze = (): void => {
      const [promptTokens, outputTokens] = [around(bronze.promptTokens), around(bronze.outputTokens)];
      const sent = ticket({ band: 'bronze', streamed: bronze.streamed, promptTokens, maxOutputTokens: outputTokens });
      gateway.send(sent, { outputTokens }, sendBronze);
    };
    if (kind !== 'idle') for (let i = 0; i < bronze.clients; i++) sendBronze();

    const ttftsMs: number[] = [];
    let open = 0;
    while (gateway.clock.nowMs() < seconds * 1000) {
      gateway.clock.advance(exponential(1000 / platinum.perSecond, arrivals));
      open++;
      gateway.send(ticket({ band: 'platinum', promptTokens: platinum.promptTokens }), platinum, (end) => {
        ttftsMs.push(end.kind === 'served' ? end.ttftMs : Infinity);
        open--;
      });
    }
    const { work } = gateway;
    while (open > 0) gateway.clock.advance(1000);
    return { ttftsMs, work };
  };
  return isolationOf({ idle: run('idle'), flooded: run('flooded'), withoutAdmission: run('withoutAdmission') });
}

const vary = (changes: { fleet?: object; bronze?: object; platinum?: object }): Flood => ({
  fleet: { ...standardFlood.fleet, ...changes.fleet },
  bronze: { ...standardFlood.bronze, ...changes.bronze },
  platinum: { ...standardFlood.platinum, ...changes.platinum },
});

/** The standard flood, and the same with one thing changed. */
export const floods: Record<string, Flood> = {
  standard: standardFlood,
  'bronze not streamed': vary({ bronze: { streamed: false } }),
  'slots not configured': vary({ fleet: { hidesSlots: true } }),
  '1 replica': vary({ fleet: { replicas: 1 } }),
  '2 replicas': vary({ fleet: { replicas: 2 } }),
  '8 replicas': vary({ fleet: { replicas: 8 } }),
  '8 slots': vary({ fleet: { engine: { slots: 8 } } }),
  '128 slots': vary({ fleet: { engine: { slots: 128 } } }),
  'bronze prompts of 100': vary({ bronze: { promptTokens: 100 } }),
  'bronze prompts of 8,000': vary({ bronze: { promptTokens: 8000 } }),
  'platinum prompts of 100': vary({ platinum: { promptTokens: 100 } }),
  'platinum at 20 a second': vary({ platinum: { perSecond: 20 } }),
};
