import { ArrivalOrder, type Arrived } from './arrival-order.js';
import { type Link, LinkedList } from './linked-list.js';

interface Charged extends Arrived {
  readonly tenant: string;
  readonly costTokens: number;
  /** Requests with the same need can use the same replicas. So if one of them cannot go, the others need not be tried. */
  readonly need: string;
}

/** Requests by their need, each kind in order of arrival. */
class Lines<Item extends Charged> {
  readonly byNeed = new Map<string, ArrivalOrder<Item>>();

  add(item: Item): () => void {
    const line = this.byNeed.get(item.need) ?? new ArrivalOrder<Item>();
    this.byNeed.set(item.need, line);
    const exit = line.add(item);
    return () => {
      exit();
      if (line.size === 0) this.byNeed.delete(item.need);
    };
  }

  firstOf(needs: ReadonlySet<string>): Item | undefined {
    for (const [need, line] of this.byNeed) if (needs.has(need)) return line.first;
    return undefined;
  }

  /** Puts one need behind the others. */
  defer(need: string): void {
    const line = this.byNeed.get(need);
    if (line && this.byNeed.delete(need)) this.byNeed.set(need, line);
  }
}

const quantumTokens = 512;

class Flow<Item extends Charged> {
  readonly lines = new Lines<Item>();
  /** A quantum is earned on joining the back of the round, the first time too. */
  deficitTokens = quantumTokens;
  turn: Link<Flow<Item>>;

  constructor(round: LinkedList<Flow<Item>>) {
    this.turn = round.push(this);
  }
}

/** No request is charged more at once, which bounds the rounds that it takes to earn it. */
const maxChargeTokens = 1_000_000;

/** Deficit round-robin: tenants with a backlog get equal tokens, however they are split into requests and needs. */
export class FairQueue<Item extends Charged> {
  size = 0;
  readonly #all = new Lines<Item>();
  readonly #flows = new Map<string, Flow<Item>>();
  readonly #round = new LinkedList<Flow<Item>>();

  has(need: string): boolean {
    return this.#all.byNeed.has(need);
  }

  /** The oldest request of each need. */
  get samples(): Item[] {
    return [...this.#all.byNeed.values()].flatMap(({ first }) => first ?? []);
  }

  /** Returns the way to take it out, which must be called once. A request that was served is charged for. */
  add(item: Item): (wasServed: boolean) => void {
    const flow = this.#flows.get(item.tenant) ?? new Flow(this.#round);
    this.#flows.set(item.tenant, flow);
    const exits = [this.#all.add(item), flow.lines.add(item)];
    this.size++;
    return (wasServed) => {
      for (const exit of exits) exit();
      this.size--;
      if (wasServed) {
        flow.deficitTokens -= Math.min(item.costTokens, maxChargeTokens);
        flow.lines.defer(item.need);
      }
      if (flow.lines.byNeed.size > 0) return;
      this.#round.remove(flow.turn);
      this.#flows.delete(item.tenant);
    };
  }

  /** The request whose turn it is, among those with one of these needs. A tenant that has none keeps its place. */
  next(needs: ReadonlySet<string>): Item | undefined {
    for (let turn = this.#round.firstLink; turn;) {
      const { item: flow, next } = turn;
      const item = flow.lines.firstOf(needs);
      if (item && flow.deficitTokens >= Math.min(item.costTokens, maxChargeTokens)) return item;
      if (item) {
        flow.deficitTokens += quantumTokens;
        this.#round.remove(turn);
        flow.turn = this.#round.push(flow);
      }
      turn = next ?? (item && flow.turn);
    }
    return undefined;
  }

  /** Corrects a charge once the true figure is known. It goes to the tenant's present backlog, if there is one. */
  refund(tenant: string, tokens: number): void {
    const flow = this.#flows.get(tenant);
    if (flow) flow.deficitTokens += Math.max(-maxChargeTokens, Math.min(tokens, maxChargeTokens));
  }
}
