import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { servesApi } from '../../common/apis.js';
import { messageOf } from '../../common/errors.js';
import { isBefore } from '../../common/fleet/shard-state.js';
import type { Logger } from '../../common/logging.js';
import { suggest } from '../../common/suggest.js';
import { AdminError } from '../errors.js';
import type { EndpointFeed } from '../link/endpoint-feed.js';
import { explain } from '../placement/explain.js';
import { Placer } from '../placement/placer.js';
import { templateOf } from '../placement/template.js';
import { holdNotes } from '../reconcile/hold.js';
import type { Reconciler } from '../reconcile/reconciler.js';
import type { CapacityProfiles } from './capacity-profiles.js';
import type { Engine } from './engine-client.js';
import type { Level } from './measurement.js';
import type { Scaling } from './scaling.js';
import type { Subject } from './subjects.js';
import { surveyOnThread } from './survey-thread.js';
import type { Findings, Progress, Workload } from './survey.js';

interface Parts {
  readonly profiles: CapacityProfiles;
  readonly scaling: Scaling;
  readonly reconciler: Reconciler;
  readonly feed: EndpointFeed;
  readonly log: Logger;
}

export interface Order {
  readonly actor: string;
  readonly model: string;
  readonly profile: string | undefined;
  readonly workload: Workload;
  readonly keep: 'nothing' | 'save' | 'apply';
}

export interface Bench {
  readonly id: string;
  readonly subject: Subject;
  replica?: string;
  /** What it is doing, until it has ended. */
  doing: string | undefined;
  readonly tried: (Level & { readonly shared_prefix: number })[];
  findings?: Findings;
  isSaved: boolean;
  failure?: string;
  readonly warnings: string[];
}

/** Load must not go on after whoever asked for it has gone. */
const unwatchedLimitMs = 20_000;
const watchMs = 250;
const remembered = 16;
const noChats = 'that takes chats, which its `routes` leave out; load it through the gateway instead';

/** Runs benchmarks, one at a time, so that none slows another's timing. */
export class Benches {
  #all: readonly Bench[] = [];
  #running: { readonly bench: Bench; readonly stop: AbortController; watchedAtMs: number } | undefined;

  constructor(private readonly parts: Parts) {}

  start(order: Order): Bench {
    if (this.#running) {
      const { model, profile } = this.#running.bench.subject;
      throw new AdminError('conflict', `\`${model.name}\` is being measured as \`${profile}\`; wait until that ends`);
    }
    const subject = this.#subjectFor(order);
    const bench: Bench = { id: randomUUID(), subject, doing: 'starting', tried: [], isSaved: false, warnings: [] };
    const running = (this.#running = { bench, stop: new AbortController(), watchedAtMs: performance.now() });
    this.#all = [...this.#all.slice(1 - remembered), bench];
    const timer = setInterval(() => {
      if (performance.now() - running.watchedAtMs > unwatchedLimitMs)
        running.stop.abort(new Error('no one is watching it'));
    }, watchMs);
    void this.#run(bench, order, running.stop.signal)
      .catch((error: unknown) => (bench.failure = messageOf(error)))
      .finally(() => {
        clearInterval(timer);
        [this.#running, this.parts.scaling.loan, bench.doing] = [undefined, undefined, undefined];
        this.parts.log.info(
          { model: order.model, profile: subject.profile, failure: bench.failure },
          'a benchmark has ended',
        );
      });
    return bench;
  }

  /** Asking keeps it going. */
  watch(id: string): Bench {
    const bench = this.#all.find((one) => one.id === id);
    if (!bench) throw new AdminError('not_found', 'control knows no such benchmark, as after a restart; run it again');
    if (this.#running?.bench === bench) this.#running.watchedAtMs = performance.now();
    return bench;
  }

  stop(id = this.#running?.bench.id): void {
    if (this.#running && this.#running.bench.id === id) this.#running.stop.abort(new Error('it was stopped'));
  }

  #current({ model, profile }: Subject): Subject | undefined {
    return this.parts.profiles.subjectsOf(model.name).find((one) => one.profile === profile);
  }

  #subjectFor({ model, profile }: Order): Subject {
    const subjects = this.parts.profiles.subjectsOf(model);
    const measurable = subjects.filter(({ isMeasurable }) => isMeasurable);
    const subject =
      profile === undefined
        ? (measurable.find(({ engines }) => engines.length > 0) ?? measurable[0] ?? subjects[0])
        : subjects.find((one) => one.profile === profile);
    if (subject && !servesApi(subject.model, 'chat'))
      throw new AdminError('conflict', `\`${model}\` cannot be measured: ${noChats}`);
    if (subject?.isMeasurable) return subject;
    if (subject) {
      const fix = measurable[0] ? `measure \`${measurable[0].profile}\`` : 'load the pair through the gateway';
      throw new AdminError(
        'conflict',
        `\`${model}\` cannot be measured as \`${subject.profile}\`, which serves only in a pair; ${fix} instead`,
      );
    }
    const advice = suggest(
      profile ?? '',
      subjects.map((one) => one.profile),
    );
    throw new AdminError('not_found', `\`${model}\` has no profile or pool \`${profile ?? ''}\`; ${advice}`);
  }

  async #run(bench: Bench, { actor, model, workload, keep }: Order, signal: AbortSignal): Promise<void> {
    const { profiles, feed, reconciler, log } = this.parts;
    const { profile, digests } = bench.subject;
    const engine = await this.#engineFor(bench, signal);
    [bench.replica, bench.doing] = [engine.id, `asking ${engine.id} how it counts tokens`];
    log.info({ model, profile, replica: engine.id, actor }, 'a benchmark has begun');

    let mostOthers = 0;
    const lost = new AbortController();
    const timer = setInterval(() => {
      mostOthers = Math.max(mostOthers, feed.inflightOn(engine.id));
      const now = this.#current(bench.subject);
      if (!now?.engines.some(({ id }) => id === engine.id)) lost.abort(new Error('it has failed, or must go'));
      else if (!servesApi(now.model, 'chat')) lost.abort(new Error(noChats));
    }, watchMs);
    const findings = await surveyOnThread(
      { engine, workload },
      (news) => note(bench, news),
      AbortSignal.any([signal, lost.signal]),
    )
      .catch((cause: unknown) => {
        throw signal.aborted ? cause : new Error(`cannot measure ${engine.id}: ${messageOf(cause)}`, { cause });
      })
      .finally(() => clearInterval(timer));
    bench.findings = findings;
    bench.warnings.push(...findings.warnings);
    if (mostOthers > 0)
      bench.warnings.push(`clients had up to ${mostOthers} requests on the replica meanwhile, so it may do more alone`);

    if (findings.measurement.max_concurrency_at_slo === 0) {
      bench.warnings.push(`even one request alone misses the SLO${keep === 'nothing' ? '' : ', so nothing is saved'}`);
    } else if (keep !== 'nothing') {
      const saved = { ...findings.measurement, of: digests, is_applied: keep === 'apply' };
      await profiles.save(actor, { model, profile, saved });
      bench.isSaved = true;
      await reconciler.runRound();
      const stale = profiles.all.find((one) => one.model === model && one.profile === profile)?.stale;
      if (stale) bench.warnings.push(`it is stale already: ${stale}`);
      bench.warnings.push(...(await feed.acknowledgement()));
    }
  }

  /** If no replica has the profile, one is started for as long as the benchmark lasts. */
  async #engineFor(bench: Bench, signal: AbortSignal): Promise<Engine> {
    const { scaling, reconciler, feed } = this.parts;
    const { model, profile, template, engines, digests } = bench.subject;
    const { world } = reconciler;
    const isExtra = !world.nodes.some(({ shards }) =>
      shards.some(
        ({ spec, state }) =>
          spec.model === model.name &&
          templateOf(spec.launch, template ? [template] : []) &&
          isBefore(state, 'draining'),
      ),
    );
    if (template && isExtra) {
      const verdicts = explain(new Placer(world.nodes, world).stock, { model: model.name, templates: [template] });
      if (!verdicts.some(({ fits }) => fits))
        throw new Error(
          `no replica is \`${profile}\`, and there is no room to start one: ${verdicts[0]?.detail ?? ''}`,
        );
    }
    if (template) scaling.loan = { model: model.name, profile, isExtra };
    const running = engines.find(({ id }) => feed.isRoutable(id)) ?? engines[0];
    if (running) return running;

    bench.doing = `waiting for a replica of \`${profile}\``;
    const failuresSoFar = world.setbacks.get(model.name)?.byProfile.get(profile) ?? 0;
    for (;;) {
      await sleep(watchMs);
      signal.throwIfAborted();
      const now = this.#current(bench.subject);
      if (now?.digests.engine !== digests.engine) throw new Error(`\`${profile}\` has changed meanwhile`);
      if (!servesApi(now.model, 'chat')) throw new Error(`cannot measure \`${model.name}\`: ${noChats}`);
      if (now.engines[0]) return now.engines[0];
      if (reconciler.hold)
        throw new Error(`no replica can start, since the fleet is frozen: ${holdNotes[reconciler.hold]}`);
      const setback = reconciler.world.setbacks.get(model.name);
      if (setback && (setback.byProfile.get(profile) ?? 0) > failuresSoFar) throw new Error(setback.cause);
    }
  }
}

function note(bench: Bench, news: Progress): void {
  if (news.kind === 'level') bench.tried.push({ ...news.level, shared_prefix: news.sharedPrefix });
  else bench.doing = `trying ${news.concurrency} at once`;
}
