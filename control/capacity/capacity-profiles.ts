import { groupBy } from '../../common/group-by.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Deployments } from '../catalog/deployments.js';
import { AdminError } from '../errors.js';
import type { Inventory } from '../fleet/inventory.js';
import { replicasByModel } from '../fleet/replica.js';
import { Changes } from '../store/changes.js';
import type { Store, Tables } from '../store/store.js';
import { versionOf } from './engine-client.js';
import { type SavedProfile, savedProfile } from './measurement.js';
import { type Subject, subjectsOf } from './subjects.js';

interface Parts {
  readonly store: Store;
  readonly catalog: Catalog;
  readonly deployments: Deployments;
  readonly inventory: Inventory;
}

export interface CapacityProfile {
  readonly model: string;
  readonly profile: string;
  readonly saved: SavedProfile;
  /** Undefined once the catalog no longer has it. */
  readonly subject: Subject | undefined;
  /** Why it is not to be trusted. Nothing uses one that is stale. */
  readonly stale: string | undefined;
}

type Saved = Pick<CapacityProfile, 'model' | 'profile' | 'saved'>;

/** The saved measurements, and whether each still describes what runs. */
export class CapacityProfiles {
  /** As of the last review. */
  all: readonly CapacityProfile[] = [];
  #byModel = new Map<string, CapacityProfile[]>();
  #saved: readonly Saved[] = [];
  /** By replica. */
  #versions = new Map<string, { version?: string | undefined; askedAtMs: number }>();
  readonly #changes: Changes;

  constructor(private readonly parts: Parts) {
    this.#changes = new Changes(parts.store);
  }

  /** At the start, and after any change to the table. */
  async load(): Promise<void> {
    const rows = await this.parts.store.tables.fleet.capacityProfiles();
    this.#saved = rows.map(({ model, profile, record }) => ({ model, profile, saved: savedProfile.parse(record) }));
    this.review();
  }

  /** Call it in every round. */
  catchUp(): Promise<void> {
    return this.#changes.catchUp();
  }

  subjectsOf(name: string): Subject[] {
    return this.#subjectFinder()(name);
  }

  freshOf(model: string, profile: string): CapacityProfile | undefined {
    return this.#byModel.get(model)?.find((one) => one.profile === profile && !one.stale);
  }

  async save(actor: string, { model, profile, saved }: Saved): Promise<void> {
    const from = this.#saved.find((one) => one.model === model && one.profile === profile)?.saved;
    const details = {
      max_concurrency_at_slo: { from: from?.max_concurrency_at_slo ?? null, to: saved.max_concurrency_at_slo },
      applied: { from: from?.is_applied ?? null, to: saved.is_applied },
    };
    await this.#write(async ({ fleet, audit }) => {
      await fleet.saveCapacityProfile(model, profile, saved);
      await audit.add([{ actor, action: 'capacity.save', target: `${model} ${profile}`, details }]);
    });
  }

  /** Without a profile, all of the model's. Returns their names. */
  async forget(actor: string, model: string, profile: string | undefined): Promise<string[]> {
    const names = this.#saved.flatMap((one) =>
      one.model === model && (profile ?? one.profile) === one.profile ? one.profile : [],
    );
    if (names.length === 0)
      throw new AdminError('not_found', 'no such capacity profile; `llmgw-ctl capacity` lists them');
    await this.#write(async ({ fleet, audit }) => {
      for (const name of names) await fleet.saveCapacityProfile(model, name, undefined);
      await audit.add(names.map((name) => ({ actor, action: 'capacity.forget', target: `${model} ${name}` })));
    });
    return names;
  }

  /** Call it in every round. */
  review(): void {
    const find = this.#saved.length > 0 ? this.#subjectFinder() : () => [];
    const found = this.#saved.map((one) => ({
      ...one,
      subject: find(one.model).find(({ profile }) => profile === one.profile),
    }));
    this.#askForVersions(found.flatMap(({ subject }) => subject ?? []));
    for (const one of found) this.#noteVersion(one, one.subject);
    this.all = found.map((one) => ({ ...one, stale: this.#stalenessOf(one.saved, one.subject) }));
    this.#byModel = groupBy(this.all, ({ model }) => model);
  }

  /** If the store fails, the engines will say the same after a restart. */
  #noteVersion({ model, profile, saved }: Saved, subject: Subject | undefined): void {
    const versions = subject?.engines.flatMap(({ id }) => this.#versions.get(id)?.version ?? []) ?? [];
    const other = versions.find((one) => one !== saved.engine_version);
    if (versions.length === 0 || other === saved.other_version) return;
    saved.other_version = other;
    const keep = async (): Promise<void> => {
      if (this.#saved.some((one) => one.saved === saved))
        await this.parts.store.write(({ fleet }) => fleet.saveCapacityProfile(model, profile, saved));
    };
    this.#changes.inTurn(keep).catch(() => undefined);
  }

  /** Reading the table again is right whether or not the change was stored. */
  #write(write: (tables: Tables) => Promise<void>): Promise<void> {
    const change = { write, isStored: () => Promise.resolve(true), adopt: () => this.load() };
    return this.#changes.inTurn(() => this.#changes.commit(change));
  }

  #stalenessOf(saved: SavedProfile, subject: Subject | undefined): string | undefined {
    if (!subject) return 'the model no longer has this profile';
    if (subject.digests.engine !== saved.of.engine) return "the engine's arguments have changed";
    if (subject.digests.slo !== saved.of.slo) return "the model's `slo` has changed";
    const other = saved.other_version;
    return other && `the engine's version is ${other}, and was ${saved.engine_version ?? 'not known'}`;
  }

  /** Again and again, since an endpoint may be upgraded behind its URL. */
  #askForVersions(subjects: readonly Subject[]): void {
    const [earlier, nowMs] = [this.#versions, performance.now()];
    const intervalMs = 6 * this.parts.catalog.config.fleet.heartbeat.ms;
    this.#versions = new Map();
    for (const engine of subjects.flatMap(({ engines }) => engines)) {
      const known = earlier.get(engine.id) ?? { askedAtMs: -Infinity };
      this.#versions.set(engine.id, known);
      if (nowMs - known.askedAtMs < intervalMs) continue;
      known.askedAtMs = nowMs;
      void versionOf(engine).then((version) => (known.version = version ?? known.version));
    }
  }

  #subjectFinder(): (name: string) => Subject[] {
    const { catalog, deployments, inventory } = this.parts;
    const [{ models }, replicas] = [catalog, replicasByModel(inventory.nodes)];
    return (name) => {
      const model = models.find((one) => one.name === name);
      return model ? subjectsOf(model, deployments.goalOf(name)?.templates ?? [], replicas.get(name) ?? []) : [];
    };
  }
}
