// What planning takes, and what it gives.
import type { FleetConfig } from '../../common/config/fleet-schema.js';
import type { Policy } from '../../common/config/policy-schema.js';
import type { CapacityClass } from '../../common/fleet/sharing.js';
import type { Random } from '../../common/random.js';
import type { ShardSpec } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Node } from '../fleet/node.js';
import type { Replica } from '../fleet/replica.js';
import type { Failures } from '../placement/seat.js';
import type { Template } from '../placement/template.js';

export interface World {
  readonly nowMs: number;
  readonly random: Random;
  readonly settings: FleetConfig;
  readonly policy: Policy;
  /** The default band's. */
  readonly defaultPriority: number;
  readonly nodes: readonly Node[];
  readonly goals: readonly Goal[];
  readonly setbacks: ReadonlyMap<string, Setback>;
  readonly traffic: Traffic;
  /** Those of the last plan that have been paid for. */
  readonly earmarks: readonly Earmark[];
  /** From the last plan too. */
  readonly restsUntilMs: Plan['restsUntilMs'];
  /** The models for which an operator asks that replicas be moved now. */
  readonly defragFor: ReadonlySet<string>;
}

/** What is wanted of one model. */
export interface Goal {
  readonly model: string;
  readonly replicas: number;
  /** If it scales by itself. */
  readonly maxReplicas?: number | undefined;
  /** Of its replicas, how many should have each profile. The rest may have any. */
  readonly mix: ReadonlyMap<string, number>;
  /** If its profiles have roles: how many of its replicas should prefill, each beside one that decodes. */
  readonly pairs?: number;
  /** Empty if it has none. */
  readonly owner: string;
  readonly capacityClass: CapacityClass;
  readonly revision: number;
  readonly templates: readonly Template[];
  /** Whether its last serving replica may be taken away before another serves. */
  readonly allowsDowntime: boolean;
  /** Whether the templates have served in full. */
  readonly isProven: boolean;
  /** Whether these or earlier ones have. */
  readonly hasServed: boolean;
  /** The last that did, if these may be given up for them. */
  readonly fallback: readonly Template[] | undefined;
}

/** A model's recent failures. */
export interface Setback extends Failures {
  readonly count: number;
  readonly retryAtMs: number;
  /** Of replicas that the present rollout has brought. */
  readonly ofRollout: number;
  readonly cause: string;
}

/** What the pickers say of a replica, by its id. Their probes decide what serves, and not the agents' reports. */
export interface Traffic {
  /** All of them would send it requests. */
  isRoutable(id: string): boolean;
  /** How long some picker has held something against it, without a break. */
  doubtedForMs(id: string): number;
  /** There is a picker, and none can reach it. */
  isDown(id: string): boolean;
  /** None has a request on it, or could still send one. */
  isReleased(id: string): boolean;
}

export const evictionCauses = ['preempted', 'reclaimed', 'over_limit'] as const;
export type EvictionCause = (typeof evictionCauses)[number];

export interface Eviction {
  readonly replica: Replica;
  readonly cause: EvictionCause;
  readonly why: string;
}

export interface Move {
  readonly replica: Replica;
  /** Of its successor. */
  readonly specs: readonly ShardSpec[];
}

/** Room that is being freed for one replica. */
export interface Earmark {
  readonly model: string;
  readonly specs: readonly ShardSpec[];
  /** Others have given way for it, in this round or an earlier one. */
  readonly isPaidFor: boolean;
  /** What this round does for it. */
  readonly evictions: readonly Eviction[];
  readonly moves: readonly Move[];
}

export type Action =
  | { readonly kind: 'start'; readonly specs: readonly ShardSpec[] }
  | {
      readonly kind: 'drain' | 'stop';
      readonly replica: Replica;
      readonly why: string;
      readonly eviction?: EvictionCause | undefined;
    }
  | { readonly kind: 'prove'; readonly goal: Goal }
  | { readonly kind: 'roll-back'; readonly goal: Goal; readonly why: string };

/** Why a model is not as wanted, and will not be until something changes. */
export type Blocker = 'no_room' | 'last_replica';

export interface Plan {
  readonly actions: readonly Action[];
  readonly blockers: ReadonlyMap<string, Blocker>;
  readonly earmarks: readonly Earmark[];
  /** By model: when next to search for room that a search has not found. */
  readonly restsUntilMs: ReadonlyMap<string, number>;
}
