import { seededRandom } from '../../../common/random.js';
import { VirtualGateway, type VirtualSetup } from '../../harness/virtual-gateway.js';
import { ticket } from '../../harness/virtual-picker.js';
import { quantile } from '../statistics.js';
import { exponential } from './trace.js';

export interface Lengths {
  readonly promptTokens: number;
  readonly outputTokens: number;
}

export interface Flood {
  readonly fleet: VirtualSetup;
  /** Each of these clients sends its next request when the last has ended. Lengths vary by half around these. */
  readonly bronze: Lengths & { readonly clients: number; readonly streamed: boolean };
  readonly floodBand: string;
  /** The picker's estimate of a prompt over its true length. */
  readonly estimate: number;
  /** Poisson arrivals, all of one length, so that only waiting can move their p99. */
  readonly platinum: Lengths & { readonly perSecond: number };
}

export const standardFlood: Flood = {
  fleet: { replicas: 4, engine: { slots: 32 } },
  bronze: { clients: 500, streamed: true, promptTokens: 1000, outputTokens: 300 },
  floodBand: 'bronze',
  estimate: 1,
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

const seconds = 600;

/** On virtual time. The flood starts at once, and its start counts. */
function measureIsolation(flood: Flood, seed: number): Isolation {
  const { fleet, bronze, platinum, floodBand, estimate } = flood;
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
      const sent = ticket({
        band: floodBand,
        streamed: bronze.streamed,
        promptTokens: Math.ceil(estimate * promptTokens),
        maxOutputTokens: outputTokens,
      });
      gateway.send(sent, { promptTokens, outputTokens }, sendBronze);
    };
    if (kind !== 'idle') for (let i = 0; i < bronze.clients; i++) sendBronze();

    const ttftsMs: number[] = [];
    let open = 0;
    while (gateway.clock.nowMs() < seconds * 1000) {
      gateway.clock.advance(exponential(1000 / platinum.perSecond, arrivals));
      open++;
      gateway.send(ticket({ band: 'platinum', promptTokens: estimate * platinum.promptTokens }), platinum, (end) => {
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

/** A p99 rests on a dozen requests, so one seed could flatter. */
export function worstIsolation(flood: Flood): Isolation {
  const ratio = ({ ttftP99Ms }: Isolation): number => ttftP99Ms.flooded / ttftP99Ms.idle;
  const runs = [1, 2, 3].map((seed) => measureIsolation(flood, seed));
  return runs.reduce((worst, run) => (ratio(run) > ratio(worst) ? run : worst));
}

export const vary = (changes: { fleet?: object; bronze?: object; platinum?: object }): Flood => ({
  ...standardFlood,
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
  'bronze replies of 4,000': vary({ bronze: { outputTokens: 4000 } }),
  'flood in the default band': { ...standardFlood, floodBand: 'silver' },
  'prompts estimated at half': { ...standardFlood, estimate: 0.5 },
  'platinum once in 10 s': vary({ platinum: { perSecond: 0.1 } }),
  'platinum prompts of 100': vary({ platinum: { promptTokens: 100 } }),
  'platinum at 20 a second': vary({ platinum: { perSecond: 20 } }),
};
