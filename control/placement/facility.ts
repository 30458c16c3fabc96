// Where nodes stand, and what that allows. A domain is the nodes that share a label's value, and is written `rack=r12`.
import { abnormalThrottles } from '../../common/fleet/throttles.js';
import { sum } from '../../common/sum.js';
import type { GpuFacts, Launch } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { Node } from '../fleet/node.js';
import type { Host, Obstacle } from './host.js';
import type { Rules } from './rules.js';

export interface PowerUse {
  readonly domain: string;
  readonly budgetWatts: number;
  /** Infinity if that of a GPU in use is not known. */
  readonly watts: number;
}

export class Facility {
  readonly #held: ReadonlySet<string>;
  /** Those that any rule names. */
  readonly #labels: readonly string[];
  readonly #budgets = new Map<string, { readonly watts: number; readonly hosts: Host[]; drawn?: number }>();

  constructor(
    hosts: readonly Host[],
    private readonly rules: Rules,
  ) {
    const { held, budgets, spread_over } = rules.policy.facility;
    const kept = rules.goals.flatMap(({ templates }) => templates.flatMap(({ launch }) => launch.keepWithin));
    const named = [...held, ...budgets.map(({ domain }) => domain)].map((domain) => domain.split('=')[0] ?? '');
    this.#held = new Set(held);
    this.#labels = [...new Set([...spread_over, ...kept, ...named])];

    const given = new Map(budgets.map(({ domain, watts }) => [domain, watts]));
    for (const host of given.size > 0 ? hosts : []) {
      for (const domain of this.#domainsOf(host)) {
        const watts = given.get(domain) ?? given.get(domain.split('=')[0] ?? '');
        if (watts === undefined) continue;
        const budget = this.#budgets.get(domain) ?? { watts, hosts: [] };
        budget.hosts.push(host);
        this.#budgets.set(domain, budget);
      }
    }
  }

  get power(): PowerUse[] {
    return [...this.#budgets].map(([domain, { watts }]) => ({
      domain,
      budgetWatts: watts,
      watts: this.#drawIn(domain),
    }));
  }

  /** Call it when a host's shards change. */
  recount(host: Host): void {
    for (const domain of this.#budgetedDomainsOf(host)) delete this.#budgets.get(domain)?.drawn;
  }

  /** Its part of `Host.shape`. */
  shapeOf(host: Host): string {
    const watts = this.#budgets.size > 0 ? host.freeGpus.map((gpu) => this.#wattsOf(gpu)) : [];
    return JSON.stringify([this.#domainsOf(host), this.isHot(host), watts]);
  }

  isHot({ facts }: Host): boolean {
    return facts.gpus.some(
      ({ temperatureC = -Infinity, throttledBy }) =>
        temperatureC >= this.rules.policy.facility.hot_celsius || abnormalThrottles(throttledBy).length > 0,
    );
  }

  /** `beside` are the hosts of the replica's other shards, which draw power too. */
  obstacleTo(host: Host, launch: Launch, beside: readonly Host[] = []): Obstacle | undefined {
    const held = this.#held.size > 0 && this.#domainsOf(host).find((domain) => this.#held.has(domain));
    if (held) return { reason: 'domain_held', detail: `${held} is held` };
    for (const domain of launch.gpusPerNode > 0 ? this.#budgetedDomainsOf(host) : []) {
      const budget = this.#budgets.get(domain)?.watts ?? 0;
      const inDomain = [host, ...beside.filter((other) => this.#domainsOf(other).includes(domain))];
      const needed = sum(inDomain.map((one) => launch.gpusPerNode * this.#mostWattsFor(launch, one)));
      const drawn = this.#drawIn(domain);
      if (drawn + needed <= budget) continue;
      const detail = Number.isFinite(drawn + needed)
        ? `${domain} has ${Math.max(0, budget - drawn)} of ${budget} W left, ${needed} needed`
        : `${domain} has a budget, and a GPU's power is not known; set \`watts\` under \`gpu_classes\``;
      return { reason: 'power_budget', detail };
    }
    return undefined;
  }

  #domainsOf({ facts: { labels } }: Host): string[] {
    return this.#labels.flatMap((label) => (Object.hasOwn(labels, label) ? `${label}=${labels[label] ?? ''}` : []));
  }

  #budgetedDomainsOf(host: Host): string[] {
    return this.#budgets.size > 0 ? this.#domainsOf(host).filter((domain) => this.#budgets.has(domain)) : [];
  }

  /** Every GPU that a shard holds counts at its limit, since any may reach it at any moment. */
  #drawIn(domain: string): number {
    const budget = this.#budgets.get(domain);
    if (!budget) return 0;
    return (budget.drawn ??= sum(budget.hosts.flatMap(({ heldGpus }) => heldGpus.map((gpu) => this.#wattsOf(gpu)))));
  }

  #mostWattsFor(launch: Launch, host: Host): number {
    return Math.max(0, ...host.gpusFor(launch).map((gpu) => this.#wattsOf(gpu)));
  }

  #wattsOf({ gpuClass, powerLimitW }: GpuFacts): number {
    return this.rules.policy.gpu_classes.get(gpuClass)?.watts ?? Math.ceil(powerLimitW ?? Infinity);
  }
}

export function unmatchedDomains(nodes: readonly Node[], { facility }: Rules['policy']): string[] {
  const named = [...facility.held, ...facility.budgets.map(({ domain }) => domain)];
  const labels = named.length > 0 ? nodes.flatMap(({ facts }) => Object.entries(facts?.labels ?? {})) : [];
  const known = new Set(labels.flatMap(([label, value]) => [label, `${label}=${value}`]));
  return named.filter((domain) => !known.has(domain));
}
