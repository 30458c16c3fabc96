import type { Clock } from '../../common/clock.js';
import type { Snapshot } from '../endpoints/snapshot.js';
import { type Refusal, refuse } from '../openai/refusal.js';
import type { Ledger } from '../usage/ledger.js';
import { metersOf, type Purchase, quote, servingModels } from './claim.js';
import {
  canPay,
  type Claim,
  type Counters,
  gauged,
  type HoldId,
  type Used,
  type Verdict,
} from './counters/counters.js';
import { limitRefusal, rateLimitHeaders } from './limit-replies.js';

export interface Grant {
  readonly kind: 'grant';
  readonly epochMs: number;
  /** Those that what was reserved will pay for, in order of preference. */
  readonly models: readonly string[];
  readonly headers: Readonly<Record<string, string>>;
  /** Whether there is a reservation to settle. */
  readonly isHeld: boolean;
  /** Then this picker's own count must hear what was used, wherever Envoy reports it: an outage of Redis starts from that count. */
  readonly limitsTokens?: boolean;
}

interface Hold {
  readonly claim: Claim;
  /** The scopes in which a second request like this one would not fit beside it. */
  readonly tightScopes: readonly string[];
  /** What it costs if Envoy's entry never comes. Absent until the request is dispatched. */
  estimateMicros?: bigint;
  isReleased?: boolean;
  hasEnded?: boolean;
  onSettled?: () => void;
}

const nothing: Used = { tokens: 0, costMicros: 0n };

/** Envoy's entry follows a reply's end within `usualMs`. After `lostMs`, or up to a second less, it has gone to another picker, or nowhere. */
const entry = { usualMs: 300, lostMs: 5000 };
const stepMs = 100;

/** Holds each request's reservation from before it may queue until its usage is known. */
export class Limiter {
  readonly #holds = new Map<string, Hold>();
  /** A client that sends its next request at once must not be refused for what its last one reserved and did not use. */
  readonly #settling = new Map<string, Promise<void>>();
  /** The requests that have ended without Envoy's entry so far, by the second. */
  readonly #unreported = new Map<number, string[]>();

  constructor(
    private readonly counters: Counters,
    private readonly ledger: Ledger,
    private readonly clock: Clock,
  ) {}

  /** After a grant, `ended` must be called. */
  async reserve(requestId: string, snapshot: Snapshot, purchase: Purchase): Promise<Grant | Refusal> {
    const { caller, model } = purchase;
    const settling = caller.levels.flatMap(({ id }) => this.#settling.get(id) ?? []);
    if (settling.length > 0) await Promise.all(settling);

    const epochMs = Date.now();
    const meters = metersOf(caller, this.ledger, epochMs);
    if (meters.length === 0) {
      const models = servingModels(snapshot, purchase, model).map(({ name }) => name);
      return { kind: 'grant', epochMs, models, headers: {}, isHeld: false };
    }

    const { tokens, offers, promptMicros } = quote(snapshot, purchase);
    const orgId = caller.levels.at(-1)?.id ?? '';
    const costsMicros = offers.map(({ costMicros }) => costMicros);
    const claim = { requestId, orgId, meters, tokens, costsMicros, promptMicros };
    const verdict = await this.counters.reserve(claim);
    if (!verdict) {
      return {
        ...refuse(503, 'limits_unavailable', "The gateway cannot check this key's limits."),
        retryAfterSeconds: 1,
      };
    }
    const offer = offers[verdict.granted ?? -1];
    if (!offer) return limitRefusal(verdict, claim, caller);

    this.#holds.set(requestId, { claim, tightScopes: tightScopes(verdict, tokens, offer.costMicros) });
    const [headers, limitsTokens] = [rateLimitHeaders(verdict, claim), meters.some(({ tpm }) => tpm !== undefined)];
    return { kind: 'grant', epochMs, models: offer.models, headers, isHeld: true, limitsTokens };
  }

  dispatched(requestId: string, estimateMicros: bigint): void {
    const hold = this.#holds.get(requestId);
    if (hold) hold.estimateMicros = estimateMicros;
  }

  /** The engine is done, though the client may not have read the reply yet. Calling it twice is harmless. */
  served(requestId: string): void {
    const hold = this.#holds.get(requestId);
    if (!hold || hold.isReleased) return;
    hold.isReleased = true;
    this.counters.release(hold.claim);
    if (hold.tightScopes.length > 0) this.#holdBackUntilSettled(hold);
  }

  /** Envoy is done with the request. Calling it twice is harmless. */
  ended(requestId: string): void {
    const hold = this.#holds.get(requestId);
    if (!hold || hold.hasEnded) return;
    hold.hasEnded = true;
    if (hold.estimateMicros === undefined) {
      this.settle(hold.claim, nothing);
      return;
    }
    this.served(requestId);
    this.#awaitEntry(requestId);
  }

  /** The reservation may be another picker's. */
  settle(id: HoldId, used: Used): void {
    const hold = this.#holds.get(id.requestId);
    this.#holds.delete(id.requestId);
    this.counters.settle(id, used);
    hold?.onSettled?.();
  }

  /** Another picker has had Envoy's entry for a request that this one admitted. */
  settleOwn(requestId: string, used: Used): void {
    const hold = this.#holds.get(requestId);
    if (hold) this.settle(hold.claim, used);
  }

  /** For a picker that stops. What it still has waiting will never be dispatched. */
  dropUndispatched(): void {
    for (const { claim, estimateMicros } of this.#holds.values())
      if (estimateMicros === undefined) this.settle(claim, nothing);
  }

  /** With several pickers most entries go to another, so those of one second are given up together. */
  #awaitEntry(requestId: string): void {
    const nowMs = this.clock.nowMs();
    const second = Math.floor(nowMs / 1000);
    const ids = this.#unreported.get(second) ?? [];
    if (ids.push(requestId) > 1) return;
    this.#unreported.set(second, ids);
    this.clock.after(entry.lostMs - (nowMs % 1000), () => {
      this.#unreported.delete(second);
      // Too low a cost is repaired from the usage records. Nothing repairs a window, so its tokens stay as reserved.
      for (const { claim, estimateMicros = 0n } of ids.flatMap((id) => this.#holds.get(id) ?? []))
        this.settle(claim, { tokens: claim.tokens, costMicros: estimateMicros, isGuess: true });
    });
  }

  #holdBackUntilSettled(hold: Hold): void {
    const settled = new Promise<void>((resolve) => {
      hold.onSettled = resolve;
      this.#afterSteps(entry.usualMs, resolve);
    }).then(() => {
      for (const id of hold.tightScopes) if (this.#settling.get(id) === settled) this.#settling.delete(id);
    });
    for (const id of hold.tightScopes) this.#settling.set(id, settled);
  }

  /** A stall of this picker uses up only one step, so it reads the entries that came meanwhile before it gives up. */
  #afterSteps(delayMs: number, callback: () => void): void {
    if (delayMs <= 0) callback();
    else this.clock.after(stepMs, () => this.#afterSteps(delayMs - stepMs, callback));
  }
}

function tightScopes(verdict: Verdict, tokens: number, costMicros: bigint): string[] {
  return gauged(verdict).flatMap(({ meter, reading }) =>
    reading.tokens + 2 * tokens > (meter.tpm ?? Infinity) || !canPay(meter, reading, 2n * costMicros)
      ? meter.scopeId
      : [],
  );
}
