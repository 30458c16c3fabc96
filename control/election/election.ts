import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, UnavailableError, UserError } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import type { Store } from '../store/store.js';
import type { Candidate } from './candidate.js';

interface Parts {
  readonly store: Store;
  readonly candidate: Candidate;
  readonly leaseMs: number;
  readonly log: Logger;
}

const renewalsPerLease = 5;
const pollMs = 250;

/** The rest is for a clock that runs at another rate than the database's, and for commands that are on their way. */
const trustedShare = 0.9;

/** Takes the lease when it is free, and keeps it. A process leads at most once, so nothing of one term reaches into another. */
export class Election {
  /** This control's own once it leads, and until then the leader's. */
  epoch = 0;
  /** The id of the control that took the lease last. */
  leader = '';
  #state: 'standby' | 'leader' | 'finished' = 'standby';
  #confirmedAt = { steadyMs: -Infinity, wallMs: -Infinity };

  constructor(private readonly parts: Parts) {}

  /** Whether no other control can have taken over yet. The steady clock misses the time for which a host was suspended. */
  get isLeaseHeld(): boolean {
    const { store, leaseMs } = this.parts;
    const { steadyMs, wallMs } = this.#confirmedAt;
    const ageMs = Math.max(performance.now() - steadyMs, Date.now() - wallMs);
    return this.#state === 'leader' && (!store.isShared || ageMs < trustedShare * leaseMs);
  }

  async tryToLead(): Promise<boolean> {
    const { store, candidate, leaseMs: lengthMs } = this.parts;
    const { id: control, folderLock } = candidate;
    const seen = await store.lease.read();
    await this.#note(seen.epoch, seen.control);
    if (store.isShared && !seen.hasExpired && seen.folderLock !== folderLock) return false;

    const askedAt = now();
    const epoch = await store.lease.take(seen, { control, folderLock, lengthMs, aboveEpoch: candidate.highestEpoch });
    if (epoch === undefined) return false;
    if (store.isShared) await store.lease.endTransactionsBefore(epoch);
    await this.#note(epoch, control);
    [this.#state, this.#confirmedAt] = ['leader', askedAt];
    return true;
  }

  async waitToLead(): Promise<void> {
    const { log } = this.parts;
    for (let hasFailed = false; ;) {
      await sleep(pollMs);
      try {
        // After an outage the lease has run out for everyone. A leader that is alive gets the time to renew it.
        if (hasFailed) await this.parts.store.lease.read().then(() => sleep(2 * this.#renewalMs));
        hasFailed = false;
        if (await this.tryToLead()) return;
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error;
        if (!hasFailed) log.error({ cause: error.message }, 'cannot read the lease, so this standby cannot take over');
        hasFailed = true;
      }
    }
  }

  /** Rejects when another control has taken over, or has migrated the database. */
  async keepLease(): Promise<void> {
    const { store, leaseMs, log } = this.parts;
    for (let hasFailed = false; store.isShared;) {
      await sleep(this.#renewalMs);
      const askedAt = now();
      const isKept = await store.lease.renew(this.epoch, leaseMs).catch((error: unknown) => {
        if (error instanceof UserError && !(error instanceof UnavailableError)) throw error;
        if (!hasFailed)
          log.error({ cause: messageOf(error) }, 'cannot renew the lease; agents get no commands without it');
      });
      if (this.#state === 'finished') return;
      if (isKept === false) {
        this.#state = 'finished';
        log.error({ epoch: this.epoch }, 'control is deposed');
        throw new UnavailableError('another control has become the leader; start this one again, as a standby');
      }
      hasFailed = !isKept;
      if (hasFailed) continue;
      this.#confirmedAt = askedAt;
      // One that has resumed may begin a transaction, and freeze again.
      await store.lease.endTransactionsBefore(this.epoch).catch(() => undefined);
    }
  }

  /** Spares a standby the wait. If it fails, the lease runs out. */
  async resign(): Promise<void> {
    const wasLeader = this.#state === 'leader';
    this.#state = 'finished';
    if (wasLeader) await this.parts.store.lease.release(this.epoch).catch(() => undefined);
  }

  get #renewalMs(): number {
    return this.parts.leaseMs / renewalsPerLease;
  }

  async #note(epoch: number, leader: string): Promise<void> {
    [this.epoch, this.leader] = [epoch, leader];
    await this.parts.candidate.note(epoch).catch((error: unknown) => {
      this.parts.log.error({ cause: messageOf(error) }, 'cannot keep the epoch on disk');
    });
  }
}

function now(): { steadyMs: number; wallMs: number } {
  return { steadyMs: performance.now(), wallMs: Date.now() };
}
