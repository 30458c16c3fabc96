import type { Random } from '../../common/random.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Replica } from '../endpoints/replica.js';
import type { Model } from '../endpoints/snapshot.js';
import { LoadedAdapters } from './adapters.js';
import { candidateOf, type ReplicaCandidate } from './candidate.js';
import type { Eligible } from './eligibility.js';
import { tokensIn } from './prefix/blocks.js';
import { PreciseIndex } from './prefix/precise-index.js';
import { bytesPerEntry, PrefixIndex } from './prefix/prefix-index.js';
import { sessionHome } from './prefix/session.js';
import { arePartners, servesAlone } from './roles.js';
import type { RoutingProfile } from './routing-profile.js';
import { shortlistOf, sizeOf } from './shortlist.js';
import type { Prompt, Ticket } from './ticket.js';

export const cacheDecisions = [
  // It goes where its prefix is cached.
  'hit',
  // No replica has enough of it, and it goes to its session's.
  'session',
  // No replica has enough of it, and load decides.
  'miss_min_load',
  // A replica has it, but load counts for more.
  'balance_override',
  // The replica that has it cannot serve.
  'stale',
  // The index is off.
  'no_tree',
] as const;

type CacheDecision = (typeof cacheDecisions)[number];

export interface Pick {
  /** In the order in which Envoy tries them. */
  readonly replicas: readonly [Replica, ...Replica[]];
  /** If another is to prefill for them. */
  readonly prefill?: Replica;
  readonly cacheDecision: CacheDecision;
}

/** For an engine that does not give its cache's size. Too large a guess only sends a prompt back to where it once was. */
const usualCacheTokens = 1_000_000;

/** Decides where one model's requests go, and remembers what that has put in each replica's cache. */
export class Scheduler {
  readonly index = new PrefixIndex<Replica>();
  readonly #precise: PreciseIndex;
  readonly #adapters = new LoadedAdapters();
  readonly #turns = new WeakMap<RoutingProfile, number>();

  constructor(
    private readonly fleet: Fleet,
    private readonly random: Random,
  ) {
    this.#precise = new PreciseIndex(fleet.caches);
  }

  /** `admitting` holds those of the eligible replicas that have room. The others can still serve a retry. */
  pick(ticket: Ticket, eligible: Eligible, admitting: readonly Replica[]): Pick | undefined {
    const pick = this.#pickOne(ticket, eligible, admitting);
    return pick && eligible.prefills ? this.#withPrefill(pick, ticket, eligible) : pick;
  }

  /** A replica that can serve alone does so if it has most of the prompt, or if no partner has a free slot. */
  #withPrefill(pick: Pick, ticket: Ticket, { model, prefills = [] }: Eligible): Pick | undefined {
    const [decode, ...retries] = pick.replicas;
    const partners = prefills.filter((one) => arePartners(one, decode));
    const free = partners.filter(({ load }) => load.freeSlots > 0);
    const isShort =
      ticket.promptTokens - this.cachedTokens(decode, ticket) < (model.disaggregation?.minPromptTokens ?? 0);
    if (servesAlone(decode) && (isShort || free.length === 0)) return pick;

    const first = this.#pickOne(ticket, { model, replicas: partners }, free.length > 0 ? free : partners);
    // SGLang's prefill hands the cache to the first decode that calls, and to no other.
    const others = servesAlone(decode) ? retries.filter((one) => arePartners(one, decode)) : [];
    return first && { replicas: [decode, ...others], prefill: first.replicas[0], cacheDecision: first.cacheDecision };
  }

  #pickOne(ticket: Ticket, eligible: Eligible, admitting: readonly Replica[]): Pick | undefined {
    const { profiles, router } = this.fleet.snapshot;
    const profile = profiles.get(ticket.routingProfile ?? '') ?? eligible.model.routingProfile;
    const pool = this.#forAdapter(profile.takesPoolsInOrder ? topPool(admitting, eligible.model) : admitting, ticket);

    const { holder: guessed, shouldSpread } = this.index.warmest(ticket);
    const holder = ticket.tokenKeys ? this.#warmestOf(eligible.replicas, ticket) : guessed;
    const { enabled, load_factor } = router.prefix.session_affinity;
    const home = enabled && ticket.session !== undefined ? sessionHome(ticket.session, pool, load_factor) : undefined;
    const shortlist = profile.needsAllReplicas ? [...pool] : shortlistOf(pool, this.random);
    for (const favourite of [holder, home]) {
      if (favourite && !shortlist.includes(favourite) && pool.includes(favourite)) shortlist.push(favourite);
    }

    const lightest = lightestShareOf(shortlist);
    const candidates = shortlist.map((replica) =>
      candidateOf(replica, {
        promptTokens: ticket.promptTokens,
        matchedTokens: shouldSpread || this.#isOverloaded(replica, lightest) ? 0 : this.#usefulTokens(replica, ticket),
        isSessionHome: replica === home,
      }),
    );
    const turn = this.#turns.get(profile) ?? 0;
    this.#turns.set(profile, turn + 1);
    const [first, ...others] = profile.rank(candidates, { random: this.random, turn });
    if (!first) return undefined;

    const runnersUp = others.map(({ replica }) => replica);
    return {
      replicas: [first.replica, ...retriesFor(first.replica, runnersUp, eligible.replicas, router.retries)],
      cacheDecision: this.#explain(ticket, first, holder, eligible),
    };
  }

  cachedTokens(replica: Replica, ticket: Ticket): number {
    return this.#precise.cachedTokens(replica, ticket) ?? tokensIn(this.index.matchedBlocks(replica, ticket), ticket);
  }

  /** Notes what the replica holds while it runs this request. Returns what to call when that ends. */
  occupy(replica: Replica, { adapter, tokenKeys }: Ticket): () => void {
    const leaveAdapter = adapter === undefined ? undefined : this.#adapters.use(replica, adapter);
    const leavePrompt = tokenKeys && this.#precise.run(replica, tokenKeys);
    return () => {
      leaveAdapter?.();
      leavePrompt?.();
    };
  }

  /** Notes that the replica is about to cache this prompt. Returns the way to take that back. */
  remember(replica: Replica, prompt: Prompt): () => void {
    const { router, endpoints } = this.fleet.snapshot;
    const { enabled, max_size, max_tree_size = Infinity } = router.prefix.approx_tree;
    if (!enabled) return () => undefined;
    return this.index.record(replica, prompt, {
      entries: Math.min(max_size.bytes / bytesPerEntry, max_tree_size) / endpoints.length,
      tokens: replica.load.cacheTokens ?? usualCacheTokens,
    });
  }

  /** The imbalance guard beats an adapter's affinity too. */
  #forAdapter(pool: readonly Replica[], { adapter }: Ticket): readonly Replica[] {
    if (adapter === undefined) return pool;
    const lightest = lightestShareOf(pool);
    return this.#adapters.cheapest(
      pool.filter((replica) => !this.#isOverloaded(replica, lightest)),
      adapter,
    );
  }

  #warmestOf(replicas: readonly Replica[], ticket: Ticket): Replica | undefined {
    const tokens = replicas.map((replica) => this.cachedTokens(replica, ticket));
    const most = Math.max(...tokens);
    return most > 0 ? replicas[tokens.indexOf(most)] : undefined;
  }

  #usefulTokens(replica: Replica, ticket: Ticket): number {
    const tokens = this.cachedTokens(replica, ticket);
    return tokens >= this.fleet.snapshot.router.prefix.approx_tree.cache_threshold * ticket.promptTokens ? tokens : 0;
  }

  /** The imbalance guard. It judges each replica, so that one hot spot does not switch affinity off for all. */
  #isOverloaded(replica: Replica, lightestShare: number): boolean {
    const { balance_abs_threshold, balance_rel_threshold } = this.fleet.snapshot.router.prefix.approx_tree;
    const even = lightestShare * sizeOf(replica);
    const { requests } = replica.load;
    return requests - even > balance_abs_threshold && requests > even * balance_rel_threshold;
  }

  #explain(ticket: Ticket, chosen: ReplicaCandidate, holder: Replica | undefined, eligible: Eligible): CacheDecision {
    const { approx_tree } = this.fleet.snapshot.router.prefix;
    if (this.#usefulTokens(chosen.replica, ticket) > 0) return 'hit';
    if (holder && this.#usefulTokens(holder, ticket) > 0) {
      return eligible.replicas.includes(holder) ? 'balance_override' : 'stale';
    }
    if (chosen.isSessionHome) return 'session';
    return approx_tree.enabled ? 'miss_min_load' : 'no_tree';
  }
}

function lightestShareOf(replicas: readonly Replica[]): number {
  return Math.min(...replicas.map((replica) => replica.load.requests / sizeOf(replica)));
}

function topPool(replicas: readonly Replica[], { priorities }: Model): readonly Replica[] {
  for (const priority of priorities.slice(0, -1)) {
    const pool = replicas.filter(({ endpoint }) => endpoint.priority === priority);
    if (pool.length > 0) return pool;
  }
  return replicas;
}

/** A retry replays the same body with the same credential, so it can go only where those are right too. */
function retriesFor(first: Replica, runnersUp: Replica[], eligible: readonly Replica[], count: number): Replica[] {
  const { servedModel, apiKey, takesPriority, engine, adapters } = first.endpoint;
  const takesSameRequest = ({ endpoint }: Replica): boolean =>
    endpoint.servedModel === servedModel &&
    endpoint.apiKey === apiKey &&
    endpoint.takesPriority === takesPriority &&
    endpoint.adapters.length === adapters.length &&
    endpoint.adapters.every((name, i) => name === adapters[i]) &&
    (endpoint.engine === engine || (!takesPriority && adapters.length === 0));

  const retries = runnersUp.filter(takesSameRequest);
  if (retries.length >= count) return retries.slice(0, count);
  const rest = eligible
    .filter((replica) => replica !== first && !retries.includes(replica) && takesSameRequest(replica))
    .sort((a, b) => b.endpoint.priority - a.endpoint.priority);
  return [...retries, ...rest].slice(0, count);
}
