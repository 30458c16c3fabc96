import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../common/config/schema.js';
import type { Logger } from '../../common/logging.js';
import { AdminError } from '../errors.js';
import type { Goal } from '../reconcile/world.js';
import { Changes } from '../store/changes.js';
import type { Store, Tables } from '../store/store.js';
import { checkApplied } from './applied.js';
import type { Catalog } from './catalog.js';
import { blank, type Deployment, deployment, digestOfEntry, fallbackOf, lastProven, restoring } from './deployment.js';
import { type Outcome, outcomeOf, type Records, settled } from './wishes.js';

interface Parts {
  readonly store: Store;
  readonly catalog: Catalog;
  /** Told of each model that has a new revision. */
  readonly onRevision: (model: string) => void;
  readonly log: Logger;
}

interface Edit {
  readonly actor: string;
  readonly action: string;
  readonly dryRun?: boolean;
}

/** The models that are wanted: the file's, with what operators have applied, scaled and rolled back. A change is stored before it counts. */
export class Deployments {
  goals: readonly Goal[] = [];
  #records: Records = new Map();
  #followed: Config | undefined;
  readonly #changes: Changes;

  constructor(private readonly parts: Parts) {
    this.#changes = new Changes(parts.store);
  }

  /** At the start, and after a restore. */
  async load(): Promise<void> {
    await this.#changes.inTurn(async () => {
      const rows = await this.parts.store.tables.fleet.deployments();
      this.#records = new Map(rows.map(({ model, record }) => [model, deployment.parse(record)]));
      this.#followed = undefined;
    });
    await this.catchUp();
  }

  /** Call it in every round. */
  async catchUp(): Promise<void> {
    await this.#changes.catchUp();
    if (this.#followed !== this.parts.catalog.config)
      await this.#edit({ actor: 'config', action: 'model.update' }, () => undefined);
  }

  get appliedAsWritten(): string[] {
    return [...this.#records.values()].flatMap(({ applied }) => applied?.written ?? []);
  }

  recordOf(model: string): Deployment | undefined {
    return this.#records.get(model);
  }

  goalOf(model: string): Goal | undefined {
    return this.goals.find((goal) => goal.model === model);
  }

  /** By its name or an alias. It must be one that is placed. */
  find(name: string): Goal {
    const goal = this.goalOf(this.parts.catalog.find(name).name);
    if (goal) return goal;
    throw new AdminError('conflict', `\`${name}\` has no \`profiles\`, so control does not place it`);
  }

  apply(actor: string, entries: readonly unknown[], dryRun: boolean): Promise<Outcome[]> {
    return this.#edit({ actor, action: 'model.apply', dryRun }, (records) => {
      const { config, models } = this.parts.catalog;
      for (const { name, written } of checkApplied(entries, config, models)) {
        const applied = { written, over: digestOfEntry(config.models.find((one) => one.name === name)) };
        // Clearing `declared` has profiles that were rolled back tried again.
        records.set(name, { ...(records.get(name) ?? blank), applied, declared: '' });
      }
    });
  }

  remove(actor: string, name: string): Promise<Outcome[]> {
    return this.#edit({ actor, action: 'model.delete' }, (records) => {
      const model = records.has(name) ? name : this.find(name).model;
      const { applied, ...rest } = records.get(model) ?? blank;
      if (!applied) throw new AdminError('conflict', `\`${model}\` is from the config file; remove it there`);
      records.set(model, rest);
    });
  }

  scale(actor: string, name: string, wanted: { replicas: number; mix?: Record<string, number> }): Promise<Outcome[]> {
    return this.#edit({ actor, action: 'model.scale' }, (records) => {
      const { model } = this.find(name);
      const { min, max = Infinity } = this.parts.catalog.find(model).scaling;
      if (wanted.replicas > max)
        throw new AdminError('conflict', `\`${model}\` has a \`scaling.max\` of ${max}; raise that first`);
      records.set(model, { ...(records.get(model) ?? blank), scale: { ...wanted, over: min } });
    });
  }

  /** Leaves the number to `scaling` again. */
  unscale(actor: string, name: string): Promise<Outcome[]> {
    return this.#edit({ actor, action: 'model.scale' }, (records) => {
      const { model } = this.find(name);
      records.set(model, { ...(records.get(model) ?? blank), scale: undefined });
    });
  }

  /** With `to`, only if that is still the revision that it would go back to. */
  undo(actor: string, name: string, to?: number): Promise<Outcome[]> {
    return this.#edit({ actor, action: 'model.undo' }, (records) => {
      const { model } = this.find(name);
      const current = records.get(model) ?? blank;
      const target = lastProven(current);
      if (!target) throw new AdminError('conflict', `\`${model}\` has no earlier revision that served in full`);
      if (to !== undefined && to !== target.number)
        throw new AdminError(
          'conflict',
          `\`${model}\` has changed meanwhile, and would now go back to revision ${target.number}`,
        );
      records.set(model, restoring(current, target, { why: `${actor} undid the rollout`, is_automatic: false }));
    });
  }

  /** It does nothing if an operator has made another revision meanwhile. */
  async abandon({ model, revision }: Goal, why: string): Promise<void> {
    await this.#edit({ actor: 'control', action: 'model.undo' }, (records) => {
      const current = records.get(model) ?? blank;
      const target = current.revisions[0]?.number === revision ? fallbackOf(current) : undefined;
      if (target) records.set(model, restoring(current, target, { why, is_automatic: true }));
    });
  }

  async prove(goals: readonly Goal[]): Promise<void> {
    await this.#edit({ actor: 'control', action: 'model.prove' }, (records) => {
      for (const { model, revision } of goals) {
        const current = records.get(model);
        const revisions = current?.revisions.map((one) =>
          one.number === revision ? { ...one, is_proven: true } : one,
        );
        if (current && revisions) records.set(model, { ...current, revisions });
      }
    });
  }

  async noteStartups(startupsMs: ReadonlyMap<string, number>): Promise<void> {
    await this.#edit({ actor: 'control', action: 'model.update' }, (records) => {
      for (const [model, startup_ms] of startupsMs) {
        const current = records.get(model);
        if (current) records.set(model, { ...current, startup_ms });
      }
    });
  }

  #edit({ actor, action, dryRun }: Edit, change: (records: Records) => void): Promise<Outcome[]> {
    const { catalog, onRevision, log } = this.parts;
    return this.#changes.inTurn(async () => {
      const [config, before, draft] = [catalog.config, this.#records, new Map(this.#records)];
      change(draft);
      const { records, applied, goals } = settled(draft, config);
      const changed = [...new Set([...before.keys(), ...records.keys()])].filter(
        (name) => !isDeepStrictEqual(before.get(name), records.get(name)),
      );
      const outcomes = changed.flatMap(
        (model) => outcomeOf(model, { records: before, goals: this.goals }, { records, goals }) ?? [],
      );
      if (dryRun) return outcomes;

      const write = async ({ fleet, audit }: Tables): Promise<void> => {
        for (const name of changed) await fleet.saveDeployment(name, records.get(name));
        await audit.add(outcomes.map(({ model, fields }) => ({ actor, action, target: model, details: fields })));
      };
      const adopt = (): void => {
        [this.#records, this.#followed, this.goals, catalog.applied] = [records, config, goals, applied];
        for (const { model, fields } of outcomes) {
          log.info({ model, actor, ...fields }, 'a model has changed');
          if (fields.revision) onRevision(model);
        }
      };
      if (changed.length === 0) adopt();
      else await this.#changes.commit({ write, adopt, isStored: (tables) => areStored(tables, changed, records) });
      return outcomes;
    });
  }
}

/** Records are compared as JSON, which drops what is undefined. */
async function areStored({ fleet }: Tables, names: readonly string[], records: Records): Promise<boolean> {
  const stored = new Map((await fleet.deployments()).map(({ model, record }) => [model, record]));
  return names.every((name) =>
    isDeepStrictEqual(stored.get(name) ?? null, JSON.parse(JSON.stringify(records.get(name) ?? null))),
  );
}
