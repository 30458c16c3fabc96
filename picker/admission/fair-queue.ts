import { type Link, LinkedList } from './linked-list.js';

interface Charged {
  readonly tenant: string;
  readonly costTokens: number;
}

class Flow<Item> {
  readonly items = new LinkedList<Item>();
  deficitTokens = 0;
  turn: Link<Flow<Item>>;

  constructor(round: LinkedList<Flow<Item>>) {
    this.turn = round.push(this);
  }
}

const quantumTokens = 512;

/** No request is charged more at once, which bounds the rounds that it takes to earn it. */
const maxChargeTokens = 1_000_000;

/** Deficit round-robin: tenants with a backlog get equal tokens, however they are split into requests. */
export class FairQueue<Item extends Charged> {
  size = 0;
  readonly #flows = new Map<string, Flow<Item>>();
  readonly #round = new LinkedList<Flow<Item>>();

  /** Returns the way to take it out, which must be called once. A request that was served is charged for. */
  add(item: Item): (wasServed: boolean) => void {
    const flow = this.#flows.get(item.tenant) ?? new Flow(this.#round);
    this.#flows.set(item.tenant, flow);
    const link = flow.items.push(item);
    this.size++;
    return (wasServed) => {
      if (wasServed) flow.deficitTokens -= Math.min(item.costTokens, maxChargeTokens);
      flow.items.remove(link);
      this.size--;
      if (flow.items.size > 0) return;
      this.#round.remove(flow.turn);
      this.#flows.delete(item.tenant);
    };
  }

  /** The request whose turn it is. It stays so until it is taken out. */
  next(): Item | undefined {
    for (let flow = this.#round.first; flow; flow = this.#round.first) {
      const item = flow.items.first;
      if (item && flow.deficitTokens >= Math.min(item.costTokens, maxChargeTokens)) return item;
      flow.deficitTokens += quantumTokens;
      this.#round.remove(flow.turn);
      flow.turn = this.#round.push(flow);
    }
    return undefined;
  }

  /** Corrects a charge once the true figure is known. A tenant whose backlog has ended owes and is owed nothing. */
  refund(tenant: string, tokens: number): void {
    const flow = this.#flows.get(tenant);
    if (flow) flow.deficitTokens += Math.max(-maxChargeTokens, Math.min(tokens, maxChargeTokens));
  }
}
