import type { Config } from '../common/config/schema.js';
import { choices, countersIn, createRegistry, everyPair, readOnScrape } from '../common/metrics.js';
import { registerTlsMetrics } from '../common/tls-metrics.js';
import type { Election } from './election/election.js';
import type { Verdict } from './placement/explain.js';
import { evictionCauses } from './reconcile/world.js';

/** Other reasons get their series when they first occur. */
const usualLack: NonNullable<Verdict['reason']> = 'no_free_gpus';

/** What a standby has too. */
export class ControlMetrics {
  readonly registry = createRegistry();
  /** None until this control leads. */
  placedModels = (): string[] => [];
  readonly #counter = countersIn(this.registry);
  readonly #records = this.#counter(
    'llmgw_control_usage_records_total',
    [],
    'Usage records taken in, estimates and repeats included.',
  );
  readonly #damaged = this.#counter(
    'llmgw_control_usage_damaged_total',
    [],
    'Lines of a spool that could not be read.',
  );
  readonly #scopes = this.#counter('llmgw_control_scopes_sent_total', [], 'Keys and groups sent to pickers.');
  readonly #unplaced = this.#counter(
    'llmgw_schedule_failures_total',
    ['model', 'reason'],
    'Times that a model began to lack room, by each reason that `llmgw-ctl explain-placement` then gave.',
    () => everyPair(this.placedModels(), [usualLack]),
  );
  readonly #evictions = this.#counter(
    'llmgw_evictions_total',
    ['model', 'cause'],
    `Replicas that have had to give way: ${choices(evictionCauses)}.`,
    () => everyPair(this.placedModels(), evictionCauses),
  );

  constructor(election: Election, { tls, control }: Config) {
    const gauge = readOnScrape(this.registry);
    gauge('llmgw_control_leader', '1 on the leader; 0 on a standby, and while the leader cannot renew its lease.', () =>
      Number(election.isLeaseHeld),
    );
    gauge('llmgw_control_epoch', "The leader's epoch, as this control knows it.", () => election.epoch);
    registerTlsMetrics(this.registry, { followed: () => ({ tls, 'control.tls': control.tls }) });
  }

  stored(records: number, damagedLines: number): void {
    this.#records.inc(records);
    this.#damaged.inc(damagedLines);
  }

  sent(scopes: number): void {
    this.#scopes.inc(scopes);
  }

  unplaced(model: string, reason: string): void {
    this.#unplaced.inc({ model, reason });
  }

  evicted(model: string, cause: string): void {
    this.#evictions.inc({ model, cause });
  }
}
