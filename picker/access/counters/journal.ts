import type { Clock } from '../../../common/clock.js';
import { type Claim, type HoldId, type Meter, type Used, windowSeconds } from './counters.js';

/** What one picker knows of one request. Another picker may have admitted it, or heard how it ended. */
export interface Entry extends HoldId {
  admitted?: { readonly atMs: number; readonly tokens: number; readonly windows: readonly string[] };
  /** Until the request no longer runs. */
  running?: { readonly meters: readonly Meter[]; readonly costMicros: bigint; readonly aheadMicros: bigint };
  used?: Used;
  /** Its claim may run in Redis however late, so the entry is kept until Redis has been told the rest. */
  isUnanswered?: boolean;
  endedAtMs?: number;
  revision: number;
}

/** Beyond this, a request is forgotten as soon as it ends. */
const maxEnded = 100_000;

/** The requests that are open or ended within the last minute: all that a Redis needs which has missed or lost something. */
export class Journal {
  revision = 0;
  readonly #open = new Map<string, Entry>();
  /** Oldest first. */
  readonly #ended = new Map<string, Entry>();

  constructor(private readonly clock: Pick<Clock, 'nowMs'>) {}

  get open(): Iterable<Entry> {
    return this.#open.values();
  }

  changedSince(revision: number): Entry[] {
    return [...this.#open.values(), ...this.#ended.values()].filter((entry) => entry.revision > revision);
  }

  admitted({ requestId, orgId, meters, tokens, promptMicros = 0n }: Claim, costMicros: bigint): void {
    const windows = meters.flatMap(({ scopeId, rpm, tpm }) => ((rpm ?? tpm) === undefined ? [] : scopeId));
    const entry = this.#change({ requestId, orgId });
    entry.admitted = { atMs: this.clock.nowMs(), tokens, windows };
    entry.running = { meters, costMicros, aheadMicros: costMicros > promptMicros ? costMicros - promptMicros : 0n };
  }

  unanswered(hold: HoldId): void {
    this.#change(hold).isUnanswered = true;
  }

  /** Returns whether the request had a place under a limit of concurrency. */
  released({ requestId }: HoldId): boolean {
    const entry = this.#open.get(requestId);
    if (!entry?.running) return false;
    const { meters } = entry.running;
    this.#change(entry).running = undefined;
    return meters.some(({ concurrency }) => concurrency !== undefined);
  }

  /** A guess is not kept: sent later, it could overtake the truth that another picker has. */
  settled(hold: HoldId, used: Used): void {
    const entry = this.#change(hold);
    entry.running = undefined;
    if (!used.isGuess) entry.used ??= used;
    entry.endedAtMs ??= this.clock.nowMs();
    this.#retire(entry);
  }

  /** Redis has run these, as they stood after their claims. */
  delivered(entries: readonly Entry[]): void {
    for (const entry of entries) {
      entry.isUnanswered = false;
      this.#retire(entry);
    }
  }

  forgetOld(): void {
    const oldestMs = this.clock.nowMs() - (windowSeconds + 1) * 1000;
    for (const { requestId, endedAtMs = 0 } of this.#ended.values()) {
      if (endedAtMs >= oldestMs) return;
      this.#ended.delete(requestId);
    }
  }

  #change({ requestId, orgId }: HoldId): Entry {
    let entry = this.#open.get(requestId) ?? this.#ended.get(requestId);
    if (!entry) this.#open.set(requestId, (entry = { requestId, orgId, revision: 0 }));
    entry.revision = ++this.revision;
    return entry;
  }

  #retire(entry: Entry): void {
    if (entry.endedAtMs === undefined || entry.isUnanswered || !this.#open.delete(entry.requestId)) return;
    if (this.#ended.size < maxEnded) this.#ended.set(entry.requestId, entry);
  }
}
