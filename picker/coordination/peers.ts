import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Address, formatAddress, locally } from '../../common/address.js';
import { msUntilTurn } from '../../common/chores.js';
import type { MutualTls } from '../../common/config/schema.js';
import { messageOf } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { until } from '../../common/until.js';
import { addressesOf } from '../endpoints/addresses-of.js';
import { dial, readInto, wireTo } from './json-lines.js';
import { toCoordinator, toRequester } from './messages.js';
import type { Contact, Team } from './team.js';

interface Parts {
  readonly team: Team;
  readonly listen: Address;
  readonly tls: MutualTls | undefined;
  /** It counts limits without Redis. A list of several pickers is refused then, but one name can stand for several too. */
  readonly hasOwnLimits: boolean;
  readonly log: Logger;
}

interface Target {
  readonly address: Address;
  /** As it is listed, and so as its certificate has it. */
  readonly name: string;
  contact: Contact | 'lost' | undefined;
  hangUp?: () => void;
}

const redialMs = 250;
const lookupMs = 2000;
const maxTargets = 256;

/** Connects the team's lines. It finds the other pickers as Envoy does, so that it needs neither control nor Redis. */
export class Peers {
  #listed: readonly Address[] = [];
  #addressCount = 0;
  /** By address and port. */
  readonly #targets = new Map<string, Target>();
  /** While DNS fails, a name keeps the addresses that it had. */
  readonly #resolved = new Map<string, string[]>();
  readonly #unresolved = new Set<string>();

  constructor(private readonly parts: Parts) {}

  get hasAny(): boolean {
    return [...this.#targets.values()].some(({ contact }) => contact !== 'self');
  }

  /** A single address that has not answered may be this picker's own. */
  get areSeveral(): boolean {
    return this.#addressCount > 1 || this.parts.team.peerCount > 0;
  }

  /** Resolves once each has answered or failed to. */
  async start(): Promise<void> {
    await Promise.race([this.#refresh(), sleep(lookupMs)]);
    void this.#keepFresh();
    await until(() => [...this.#targets.values()].every(({ contact }) => contact), 2000);
  }

  list(listed: readonly Address[] = []): void {
    this.#listed = listed;
  }

  serve(socket: Socket): void {
    const { team, log } = this.parts;
    readInto(team.accepted(wireTo(socket)), socket, toCoordinator).catch((error: unknown) =>
      log.error({ err: error }, 'cannot follow what another picker says'),
    );
  }

  async #keepFresh(): Promise<never> {
    for (;;) {
      await sleep(msUntilTurn(lookupMs), undefined, { ref: false });
      await this.#refresh();
    }
  }

  async #refresh(): Promise<void> {
    const found = (await Promise.all(this.#listed.map((listed) => this.#resolve(listed)))).flat().slice(0, maxTargets);
    const wanted = new Map(found.map((target) => [formatAddress(target.address), target]));
    this.#addressCount = wanted.size;
    wanted.delete(formatAddress(locally(this.parts.listen)));
    for (const [key, target] of this.#targets) {
      if (wanted.has(key)) continue;
      this.#targets.delete(key);
      target.hangUp?.();
    }
    for (const [key, target] of wanted) {
      if (this.#targets.has(key)) continue;
      this.#targets.set(key, target);
      void this.#keepDialling(key, target);
    }
  }

  async #resolve({ host: name, port }: Address): Promise<Target[]> {
    const hosts = await addressesOf(name).catch(() => []);
    if (hosts.length > 0) {
      this.#resolved.set(name, hosts);
      this.#unresolved.delete(name);
    } else if (!this.#unresolved.has(name)) {
      this.#unresolved.add(name);
      this.parts.log.warn({ host: name }, "a picker's name has no address; any that it had are kept");
    }
    return (this.#resolved.get(name) ?? []).map((host) => ({ address: { host, port }, name, contact: undefined }));
  }

  async #keepDialling(key: string, target: Target): Promise<void> {
    const { hasOwnLimits, log } = this.parts;
    const isWanted = (): boolean => this.#targets.get(key) === target && target.contact !== 'self';
    // At the start, the others may only be a few seconds behind.
    let complainAtMs = performance.now() + 15_000;
    const onContact = (contact: Contact): void => {
      if (contact === target.contact) return;
      if (contact === 'available') log.info({ peer: key }, 'a peer has joined');
      else if (target.contact === 'available') log.info({ peer: key }, 'a peer is leaving');
      if (contact === 'available' && hasOwnLimits)
        log.error({ peer: key }, 'each picker allows the whole of every limit; set `redis.url` or --redis');
      [target.contact, complainAtMs] = [contact, contact === 'available' ? 0 : Infinity];
    };

    while (isWanted()) {
      const cause = await this.#talk(target, onContact).catch(messageOf);
      if (!isWanted()) return;
      target.contact = 'lost';
      if (performance.now() > complainAtMs) {
        log.warn({ peer: key, cause }, 'a peer cannot be reached; the others take its models');
        complainAtMs = Infinity;
      }
      await sleep(redialMs, undefined, { ref: false });
    }
  }

  /** Resolves with the cause of its end. */
  async #talk(target: Target, onContact: (contact: Contact) => void): Promise<string> {
    const { team, tls } = this.parts;
    const socket = dial(target.address, target.name, tls);
    const line = team.dialled(wireTo(socket), onContact);
    target.hangUp = () => line.closed();
    const error = await readInto(line, socket, toRequester);
    return error?.message ?? 'the line is closed or silent';
  }
}
