import { unknownFabric } from '../../common/fleet/names.js';
import { groupBy } from '../../common/group-by.js';
import type { GpuFacts, Launch, ShardSpec } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { fabricsOf, type Node, stateOf } from '../fleet/node.js';
import { chooseGpus } from './gpu-choice.js';
import { type Host, hostsOf } from './host.js';
import { best, compareRanks, type Rank } from './rank.js';
import { Spread } from './spread.js';
import type { Template } from './template.js';

export interface Placement {
  readonly template: Template;
  /** Empty for a replica on one node. */
  readonly fabric: string;
  /** By rank. */
  readonly seats: readonly Seat[];
  readonly rank: Rank;
}

interface Seat {
  readonly host: Host;
  readonly gpus: readonly GpuFacts[];
  readonly rank: Rank;
}

export interface Wish {
  readonly templates: readonly Template[];
  /** Of the replicas that are to stay. */
  readonly spread: Spread;
  readonly failures?: Failures;
}

/** How often the model has failed of late. */
export interface Failures {
  readonly byNode: ReadonlyMap<string, number>;
  readonly byProfile: ReadonlyMap<string, number>;
}

/** How many hosts of one shape are passed over in search of one that the model has not used. */
const maxLookahead = 32;

/** Finds room for replicas, one after another. The cost of a search grows with the fleet's variety, and not with its size. */
export class Placer {
  #hosts: Map<string, Host> | undefined;
  readonly #byShape = new Map<string, Set<Host>>();

  constructor(private readonly nodes: readonly Node[]) {}

  /** A profile of higher priority wins, until it has failed twice more than another. Equal ones compete on how well they fit. */
  find(wish: Wish): Placement | undefined {
    this.#index();
    const tierOf = ({ profile, priority }: Template): Rank => [
      Math.floor((wish.failures?.byProfile.get(profile) ?? 0) / 2),
      -priority,
    ];
    const ordered = wish.templates.toSorted((a, b) => compareRanks(tierOf(a), tierOf(b)));
    for (const templates of groupBy(ordered, (template) => tierOf(template).join()).values()) {
      const found = best(templates.flatMap((template) => this.#options(template, wish)));
      if (found) return found;
    }
    return undefined;
  }

  take(specs: readonly ShardSpec[]): void {
    for (const spec of specs) this.#edit(spec, (held) => held.add(spec));
  }

  /** Whether there would be room once these shards had gone. */
  fitsWithout(specs: readonly ShardSpec[], templates: readonly Template[]): boolean {
    for (const spec of specs) this.#edit(spec, (held) => held.delete(spec));
    const fits = this.find({ templates, spread: new Spread() }) !== undefined;
    this.take(specs);
    return fits;
  }

  /** The best placement in each pool. */
  #options(template: Template, wish: Wish): Placement[] {
    const { launch } = template;
    const pools = new Map<string, Seat[]>();
    for (const hosts of this.#byShape.values()) {
      const [sample] = hosts;
      if (!sample || sample.freeGpus.length < launch.gpusPerNode) continue;
      for (const fabric of launch.nodes > 1 ? fabricsOf(sample.node) : ['']) {
        if (fabric === unknownFabric || sample.obstacleTo(launch, fabric)) continue;
        const seats = shortlist(hosts, launch.nodes, wish).map((host) => seatOn(host, launch, fabric, wish));
        pools.set(fabric, [...(pools.get(fabric) ?? []), ...seats]);
      }
    }
    return [...pools].flatMap(([fabric, offered]) => {
      if (offered.length < launch.nodes) return [];
      const seats = offered.sort((a, b) => compareRanks(a.rank, b.rank) || byId(a, b)).slice(0, launch.nodes);
      const mean = (i: number): number => seats.reduce((sum, { rank }) => sum + (rank[i] ?? 0), 0) / seats.length;
      return { template, fabric, seats: seats.sort(byId), rank: seats[0]?.rank.map((_, i) => mean(i)) ?? [] };
    });
  }

  #edit({ nodes, rank }: ShardSpec, change: (held: Set<ShardSpec>) => unknown): void {
    const host = this.#index().get(nodes[rank] ?? '');
    if (!host) return;
    const { shape } = host;
    this.#byShape.get(shape)?.delete(host);
    if (this.#byShape.get(shape)?.size === 0) this.#byShape.delete(shape);
    change(host.specs);
    host.recount();
    this.#file(host);
  }

  /** Made when it is first needed, which in most rounds is never. */
  #index(): Map<string, Host> {
    if (this.#hosts) return this.#hosts;
    const hosts = hostsOf(this.nodes).filter(({ node }) => stateOf(node) === 'ready');
    for (const host of hosts) this.#file(host);
    return (this.#hosts = new Map(hosts.map((host) => [host.node.id, host])));
  }

  #file(host: Host): void {
    const { shape } = host;
    this.#byShape.set(shape, (this.#byShape.get(shape) ?? new Set<Host>()).add(host));
  }
}

function shortlist(hosts: Iterable<Host>, needed: number, { spread, failures }: Wish): Host[] {
  const chosen: Host[] = [];
  let fresh = 0;
  for (const host of hosts) {
    chosen.push(host);
    if (spread.onNode(host.node.id) === 0 && !failures?.byNode.has(host.node.id)) fresh++;
    if (fresh === needed || chosen.length === needed + maxLookahead) break;
  }
  return chosen;
}

/** The soft preferences. */
function seatOn(host: Host, launch: Launch, fabric: string, { spread, failures }: Wish): Seat {
  const { id } = host.node;
  const fabrics = fabric ? [fabric] : fabricsOf(host.node).filter((name) => name !== unknownFabric);
  const { gpus, splits, farFromPorts } = chooseGpus(
    host.gpusFor(launch),
    launch.gpusPerNode,
    fabric ? host.portsOn(fabric) : [],
  );
  const isOnCpus = launch.gpusPerNode === 0;
  const rank = [
    failures?.byNode.get(id) ?? 0,
    splits,
    // Surviving the loss of a node comes before packing, and packing before any wider spread.
    Number(spread.isAllOn(id)),
    isOnCpus ? Number(host.facts.gpus.length > 0) : Number(host.isEmpty),
    spread.onNode(id),
    spread.onFabrics(fabrics),
    // Nodes on a fabric are the only home of replicas that need one.
    fabrics.length,
    isOnCpus ? host.cpuShards : host.freeGpus.length - gpus.length,
    farFromPorts,
  ];
  return { host, gpus, rank };
}

function byId(a: Seat, b: Seat): number {
  return a.host.node.id < b.host.node.id ? -1 : 1;
}
