import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { msUntilTurn } from '../../common/chores.js';
import type { Clock } from '../../common/clock.js';
import type { Config } from '../../common/config/schema.js';
import type { Logger } from '../../common/logging.js';
import { memoize } from '../../common/memoize.js';
import { version as release } from '../../common/package.js';
import { Streaks } from '../../common/streaks.js';
import type { Setup } from './messages.js';
import type { Team } from './team.js';

interface Parts {
  readonly team: Pick<Team, 'setups' | 'describe' | 'isAlone'>;
  readonly config: () => Config;
  /** Absent without Redis. It gives nothing during an outage. */
  readonly redisMark: (() => Promise<string | undefined>) | undefined;
  readonly clock: Pick<Clock, 'after' | 'nowMs'>;
  readonly log: Logger;
}

/** What pickers must agree on, and what follows if they do not. */
const harms = {
  auth: 'some pickers may serve strangers',
  keys: 'a key may work on only some pickers',
  models: 'a model or replica may serve on only some pickers',
  router: "a model's queue and routing change with its coordinator",
  'picker.control': "a picker without it refuses control's keys, and loses the usage that Envoy reports to it",
  'redis.url': 'they count in different places, and each place allows the whole of every limit',
};

type Setting = keyof typeof harms;
export const comparedSettings = Object.keys(harms) as Setting[];

interface Difference {
  readonly seed: number;
  readonly peer: string;
  readonly setting: Setting;
}

const reviewMs = 5000;

/** A new file reaches pickers one by one, and each tells of it at its own next review. */
const lastingReviews = 3;

/** Notices a peer that is set up differently. It changes nothing, since no picker can know which of them is right. */
export class Comparison {
  readonly #streaks = new Streaks<Difference>(lastingReviews, ({ seed, setting }) => `${seed} ${setting}`);
  readonly #digestsOf = memoize(digestsOf);

  constructor(private readonly parts: Parts) {}

  peersDifferingIn(setting: Setting): number {
    return this.#streaks.lasting.filter((one) => one.setting === setting).length;
  }

  start(): void {
    const { clock } = this.parts;
    clock.after(msUntilTurn(reviewMs, clock.nowMs()), () => void this.#review().finally(() => this.start()));
  }

  async #review(): Promise<void> {
    const { team, log } = this.parts;
    if (team.isAlone) {
      this.#streaks.review([]);
      return;
    }
    const own = await this.#ownSetup();
    team.describe(own);
    const found = [...team.setups].flatMap(([seed, theirs]) =>
      differences(own, theirs).map((setting) => ({ seed, peer: theirs.name, setting })),
    );
    for (const { peer, setting } of this.#streaks.review(found))
      log.error({ peer, setting, harm: harms[setting] }, 'a peer is set up differently');
  }

  /** Redis is known by a mark in it. Two URLs may lead to one server, and `localhost` on two hosts to two. */
  async #ownSetup(): Promise<Setup> {
    const [config, { redisMark }] = [this.parts.config(), this.parts];
    const digests = this.#digestsOf(config);
    const mark = redisMark ? await redisMark() : 'none';
    return {
      name: `${hostname()}:${config.picker.listen.port}`,
      release,
      digests: mark === undefined ? digests : { ...digests, 'redis.url': mark },
    };
  }
}

/** Another release may read the same file with other defaults. */
function differences(own: Setup, theirs: Setup): Setting[] {
  if (own.release !== theirs.release) return [];
  return comparedSettings.filter((setting) => {
    const [ours, other] = [own.digests[setting], theirs.digests[setting]];
    return ours !== undefined && other !== undefined && ours !== other;
  });
}

function digestsOf({ auth, keys, models, router, picker }: Config): Setup['digests'] {
  const settings = { auth, keys, models, router, 'picker.control': picker.control !== undefined };
  return Object.fromEntries(Object.entries(settings).map(([name, value]) => [name, digestOf(value)]));
}

/** It leaves out every `api_key`, which may differ by host, and every `env`, whose variables only control needs. */
function digestOf(value: unknown): string {
  const json = JSON.stringify(value, (key, one: unknown) => (key === 'api_key' || key === 'env' ? undefined : one));
  return createHash('sha256').update(json).digest('hex').slice(0, 16);
}
