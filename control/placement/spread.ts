import { fabricsOf, type Node } from '../fleet/node.js';
import type { Replica } from '../fleet/replica.js';

/** How one model's replicas lie over nodes and fabrics. */
export class Spread {
  #replicas = 0;
  readonly #byNode = new Map<string, number>();
  readonly #byFabric = new Map<string, number>();

  constructor(replicas: readonly Replica[] = []) {
    for (const { parts, spec } of replicas) {
      const nodes = parts.map(({ node }) => node);
      this.add(nodes, spec.fabric);
    }
  }

  add(nodes: readonly Node[], fabric: string): void {
    this.#replicas++;
    for (const { id } of nodes) this.#byNode.set(id, this.onNode(id) + 1);
    const fabrics = fabric ? [fabric] : nodes.flatMap(fabricsOf);
    for (const name of fabrics.length > 0 ? fabrics : [''])
      this.#byFabric.set(name, (this.#byFabric.get(name) ?? 0) + 1);
  }

  onNode(id: string): number {
    return this.#byNode.get(id) ?? 0;
  }

  isAllOn(id: string): boolean {
    return this.#replicas > 0 && this.onNode(id) === this.#replicas;
  }

  /** The nodes without a fabric count as one more. */
  onFabrics(names: readonly string[]): number {
    return Math.max(...(names.length > 0 ? names : ['']).map((name) => this.#byFabric.get(name) ?? 0));
  }
}
