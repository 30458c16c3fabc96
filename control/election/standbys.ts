// A standby says that it is there, and how it is set up. The leader compares, so that what a failover would change shows before one.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../../common/config/schema.js';
import type { Logger } from '../../common/logging.js';
import { memoize } from '../../common/memoize.js';
import { version as release } from '../../common/package.js';
import { Streaks } from '../../common/streaks.js';
import type { Catalog } from '../catalog/catalog.js';
import { digestOf } from '../catalog/deployment.js';
import type { Store } from '../store/store.js';

interface Parts {
  readonly store: Store;
  readonly catalog: Catalog;
  readonly controlId: string;
  readonly log: Logger;
}

export interface Standby {
  readonly id: string;
  readonly release: string;
  readonly differsIn: string[];
}

interface Difference {
  readonly standby: string;
  readonly setting: string;
}

/** What a leader acts on, but for what may differ by host. */
export const comparedSettings = [
  ...(['models', 'router', 'fleet', 'fabrics', 'facility', 'gpu_classes', 'quotas'] as const),
  ...(['portal.oidc', 'store.retention'] as const),
];

const beatMs = 1000;
const presentForMs = 5 * beatMs;

/** A new file reaches the controls one by one. */
const lastingReviews = 10;

/** Resolves after the signal. */
export async function reportAsStandby(
  { store, catalog, controlId }: Omit<Parts, 'log'>,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const row = { control: controlId, release, digests: digestsOf(catalog.config) };
    // The election logs an outage.
    await store.tables.standbys.report(row).catch(() => undefined);
    await sleep(beatMs, undefined, { ref: false });
  }
}

/** The leader's view. It changes nothing, since no control can know which file is right. */
export class Standbys {
  present: readonly Standby[] = [];
  readonly #streaks = new Streaks<Difference>(lastingReviews, ({ standby, setting }) => `${standby} ${setting}`);

  constructor(private readonly parts: Parts) {}

  async keepReviewing(): Promise<void> {
    while (this.parts.store.isShared) {
      // Without the database no standby could take over.
      await this.#review().catch(() => (this.present = []));
      await sleep(beatMs, undefined, { ref: false });
    }
  }

  async #review(): Promise<void> {
    const { store, catalog, controlId, log } = this.parts;
    const rows = (await store.tables.standbys.seenWithin(presentForMs)).filter(({ control }) => control !== controlId);
    const own = digestsOf(catalog.config);
    this.present = rows.map(({ control: id, release: theirs, digests }) => ({
      id,
      release: theirs,
      // Another release may read the same file with other defaults.
      differsIn: theirs === release ? comparedSettings.filter((name) => digests[name] !== own[name]) : [],
    }));
    const found = this.present.flatMap(({ id, differsIn }) => differsIn.map((setting) => ({ standby: id, setting })));
    for (const difference of this.#streaks.review(found))
      log.error(difference, 'a standby is set up differently, and would act on that in a failover');
  }
}

/** They go into the database, so they leave out the keys and the secret that are not there already. */
const digestsOf = memoize((config: Config): Record<string, string> => {
  const settings = { ...config, 'portal.oidc': config.portal.oidc, 'store.retention': config.store.retention };
  const withoutSecrets = (key: string, value: unknown): unknown =>
    key === 'api_key' || key === 'client_secret' ? undefined : value;
  const digestOfSetting = (name: (typeof comparedSettings)[number]): string =>
    digestOf(JSON.parse(JSON.stringify(settings[name] ?? null, withoutSecrets)));
  return Object.fromEntries(comparedSettings.map((name) => [name, digestOfSetting(name)]));
});
