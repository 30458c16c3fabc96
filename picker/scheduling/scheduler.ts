import type { Random } from '../../common/random.js';
import type { Candidate } from './candidate.js';
import { inHealth, pinnedTo } from './filters.js';
import type { RoutingProfile } from './routing-profile.js';

/** One model that could serve a request. */
export interface Choice<Scheduled extends Candidate> {
  readonly model: string;
  readonly profile: RoutingProfile;
  readonly candidates: readonly Scheduled[];
}

/** Filter, score, pick. */
export class Scheduler {
  readonly #turns = new WeakMap<RoutingProfile, Map<string, number>>();

  constructor(private readonly random: Random) {}

  /**
   * Takes the requested model and then its fallbacks, and returns one model's usable replicas, best first. A healthy
   * fallback comes before a suspect first choice.
   */
  rank<Scheduled extends Candidate>(choices: readonly Choice<Scheduled>[], pinnedReplica?: string): Scheduled[] {
    const filters =
      pinnedReplica === undefined ? [inHealth('healthy'), inHealth('suspect')] : [pinnedTo(pinnedReplica)];
    for (const filter of filters) {
      for (const { model, profile, candidates } of choices) {
        const usable = candidates.filter(filter);
        if (usable.length > 0) return profile.rank(usable, { random: this.random, turn: this.#turn(model, profile) });
      }
    }
    return [];
  }

  #turn(model: string, profile: RoutingProfile): number {
    const turns = this.#turns.get(profile) ?? new Map<string, number>();
    const turn = turns.get(model) ?? 0;
    this.#turns.set(profile, turns.set(model, turn + 1));
    return turn;
  }
}
