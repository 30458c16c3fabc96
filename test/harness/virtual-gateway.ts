import { Engine } from '../../agent/sim/model/engine.js';
import { defaultEngineSettings, type EngineSettings } from '../../agent/sim/model/settings.js';
import { parseConfig } from '../../common/config/load.js';
import { seededRandom } from '../../common/random.js';
import { VirtualClock } from '../../common/virtual-clock.js';
import { type Dispatch, Dispatcher, type Rejection } from '../../picker/admission/dispatcher.js';
import { Fleet } from '../../picker/endpoints/fleet.js';
import type { Replica } from '../../picker/endpoints/replica.js';
import { hurriedScrapeMs } from '../../picker/endpoints/scraper.js';
import { buildSnapshot } from '../../picker/endpoints/snapshot.js';
import type { Ticket } from '../../picker/scheduling/ticket.js';

/** The picker's real decision code on virtual time, with nothing around it. Replicas are `r0`, `r1` … of the model `m`. */
export class VirtualPicker {
  readonly clock = new VirtualClock();
  readonly fleet: Fleet;
  readonly dispatcher: Dispatcher;

  constructor(endpoints: readonly object[], router: object = {}, seed = 1) {
    this.fleet = new Fleet(snapshotOf(endpoints, router), this.clock);
    this.dispatcher = new Dispatcher(this.fleet, this.clock, seededRandom(seed));
    this.#adopt(this.fleet.snapshot);
  }

  /** An endpoint that is undefined leaves its id unused. */
  reconfigure(endpoints: readonly (object | undefined)[], router: object = {}): void {
    this.#adopt(snapshotOf(endpoints, router));
  }

  scrape(replica: Replica, load: Parameters<Replica['load']['scraped']>[0]): void {
    replica.load.scrapeStarted();
    replica.load.scraped(load);
    this.dispatcher.replicaChanged(replica);
  }

  #adopt(snapshot: Fleet['snapshot']): void {
    this.fleet.adopt(snapshot, new Map(snapshot.endpoints.map(({ url }) => [url, url])));
    this.dispatcher.fleetChanged();
  }
}

function snapshotOf(endpoints: readonly (object | undefined)[], router: object): Fleet['snapshot'] {
  const listed = endpoints.flatMap((fields, i) =>
    fields ? { id: `r${i}`, url: `http://127.0.0.1:${i + 1}`, ...fields } : [],
  );
  return buildSnapshot(
    parseConfig('config', JSON.stringify({ router, models: [{ name: 'm', endpoints: listed }] })).config,
  );
}

let ticketsMade = 0;

export function ticket(fields: Partial<Ticket> = {}): Ticket {
  return {
    kind: 'ticket',
    requestId: `${ticketsMade++}`,
    models: ['m'],
    band: undefined,
    tenant: 'tenant',
    routingProfile: undefined,
    pinnedReplica: undefined,
    bodyBytes: 100,
    streamed: true,
    promptTokens: 10,
    sequences: 1,
    maxOutputTokens: undefined,
    prefix: { hashes: [], bytes: 40 },
    session: undefined,
    ...fields,
  };
}

export interface Served {
  readonly kind: 'served';
  readonly replica: string;
  readonly ttftMs: number;
  readonly cachedTokens: number;
}

export interface VirtualSetup {
  readonly replicas: number;
  readonly engine?: Partial<EngineSettings>;
  readonly router?: object;
  /** Leaves `max_concurrency` out, so that the picker must learn it. */
  readonly hidesSlots?: boolean;
}

/** How long news takes to reach the picker: a call or a stream's end, and an entry of the access log. */
const delayMs = { notice: 1, log: 100 };

/** That picker in front of the simulator's engine model. It knows only what a real one would be told, and as late. */
export class VirtualGateway extends VirtualPicker {
  readonly engines = new Map<Replica, Engine>();

  constructor({ replicas, engine, router, hidesSlots }: VirtualSetup) {
    const settings = { ...defaultEngineSettings, ...engine };
    super(Array(replicas).fill({ max_concurrency: hidesSlots ? undefined : settings.slots }), router);
    for (const [i, replica] of this.fleet.replicas.entries()) {
      const model = new Engine(settings, this.clock);
      this.engines.set(replica, model);
      const intervalMs = this.fleet.snapshot.router.scrape_interval.ms;
      const scrape = (waitMs: number): void => {
        this.scrape(replica, { ...model.stats(), cacheTokens: model.capacityTokens });
        this.clock.after(replica.load.wantsScrape ? hurriedScrapeMs : waitMs, () => scrape(intervalMs));
      };
      scrape((intervalMs * (i + 1)) / replicas);
    }
  }

  send(
    sent: Ticket,
    work: { promptTokens?: number; outputTokens: number; blockIds?: readonly number[] },
    onEnd: (end: Served | Rejection) => void,
  ): void {
    const startMs = this.clock.nowMs();
    const run = ({ replicas: [replica], lease, charge }: Dispatch): void => {
      let ttftMs: number | undefined;
      const request = {
        promptTokens: work.promptTokens ?? sent.promptTokens,
        outputTokens: work.outputTokens,
        blockHashes: work.blockIds ?? [],
      };
      this.engines.get(replica)?.submit(request, {
        onToken: (count) => {
          if (count > 1) return;
          ttftMs = this.clock.nowMs() - startMs;
          if (lease.wantsFirstToken) this.clock.after(delayMs.notice, () => this.dispatcher.firstToken(sent.requestId));
        },
        onFinish: (cachedTokens) => {
          const served = { replica: replica.endpoint.id, ttftMs: ttftMs ?? this.clock.nowMs() - startMs, cachedTokens };
          this.clock.after(delayMs.notice, () => {
            lease.release();
            onEnd({ kind: 'served', ...served });
          });
          this.clock.after(delayMs.log, () => {
            replica.load.completed();
            if (charge) this.dispatcher.settle(charge, request.promptTokens + work.outputTokens);
          });
        },
      });
    };
    this.dispatcher.decide(sent, (decision) => (decision.kind === 'dispatch' ? run(decision) : onEnd(decision)));
  }

  /** Prompt and output tokens that the engines have got through so far. */
  get work(): number {
    return [...this.engines.values()].reduce(
      (sum, one) => sum + one.stats().promptTokens + one.stats().generatedTokens,
      0,
    );
  }
}
