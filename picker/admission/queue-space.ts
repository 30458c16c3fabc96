import { ArrivalOrder, type Arrived } from './arrival-order.js';
import type { AdmissionPolicy, Band, QueueLimit } from './policy.js';

export interface Occupant extends Arrived {
  readonly band: Band;
  readonly tenant: string;
  readonly bytes: number;
}

class Tally<Item extends Occupant> {
  readonly items = new ArrivalOrder<Item>();
  bytes = 0;

  add(item: Item): () => void {
    const exit = this.items.add(item);
    this.bytes += item.bytes;
    return () => {
      exit();
      this.bytes -= item.bytes;
    };
  }

  /** The share of the limit that it would take, with the newcomer if one is given. */
  share(limit: QueueLimit, newcomer?: Occupant): number {
    const requests = this.items.size + (newcomer ? 1 : 0);
    return Math.max(requests / limit.requests, (this.bytes + (newcomer?.bytes ?? 0)) / limit.bytes);
  }
}

interface BandSpace<Item extends Occupant> {
  readonly all: Tally<Item>;
  readonly tenants: Map<string, Tally<Item>>;
}

/** They are in the order in which their backlogs began, and a flood's began early. */
const maxTenantsCompared = 256;

/** Keeps the waiting requests of all models within the limits on their number and their bytes. */
export class QueueSpace<Item extends Occupant> {
  readonly #all = new Tally<Item>();
  readonly #bands = new Map<string, BandSpace<Item>>();

  get bytes(): number {
    return this.#all.bytes;
  }

  /**
   * Who must leave before the newcomer can stay: no one, another request, or the newcomer itself. The newest goes first, having
   * waited least. In a full band it is that of the tenant who holds the most, so that a flood cannot lock others out.
   * A tenant that is at a limit by itself loses the newcomer, even one that was handed over.
   */
  inTheWayOf(newcomer: Item, limits: AdmissionPolicy['limits']): Item | undefined {
    const { all, tenants } = this.#spaceOf(newcomer.band);
    const own = tenants.get(newcomer.tenant) ?? new Tally<Item>();
    if ([limits.tenant, limits.band, limits.total].some((limit) => own.share(limit, newcomer) > 1)) return newcomer;

    const fromHeaviestTenant = (limit: QueueLimit): Item => {
      let [heaviest, share] = [newcomer, own.share(limit, newcomer)];
      let compared = 0;
      for (const tenant of tenants.values()) {
        if (++compared > maxTenantsCompared) break;
        if (tenant.items.last && tenant.share(limit) > share)
          [heaviest, share] = [tenant.items.last, tenant.share(limit)];
      }
      return heaviest;
    };
    if (all.share(limits.band, newcomer) > 1) return fromHeaviestTenant(limits.band);
    if (this.#all.share(limits.total, newcomer) <= 1) return undefined;

    let lowest = newcomer;
    for (const band of this.#bands.values()) {
      const newest = band.all.items.last;
      if (newest && newest.band.priority < lowest.band.priority) lowest = newest;
    }
    return lowest === newcomer ? fromHeaviestTenant(limits.total) : lowest;
  }

  /** Returns the way to take it out, which must be called once. */
  add(item: Item): () => void {
    const { all, tenants } = this.#spaceOf(item.band);
    const own = tenants.get(item.tenant) ?? new Tally<Item>();
    tenants.set(item.tenant, own);
    const exits = [this.#all.add(item), all.add(item), own.add(item)];
    return () => {
      for (const exit of exits) exit();
      if (own.items.size === 0) tenants.delete(item.tenant);
    };
  }

  #spaceOf({ name }: Band): BandSpace<Item> {
    const space = this.#bands.get(name) ?? { all: new Tally<Item>(), tenants: new Map<string, Tally<Item>>() };
    this.#bands.set(name, space);
    return space;
  }
}
