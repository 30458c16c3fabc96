import type { Assignment } from '../coordination/booking.js';
import type { Replica } from '../endpoints/replica.js';
import { type Handover, startPrefill } from '../engines/prefill.js';
import type { TraceContext } from '../tracing/context.js';
import type { RequestTrace } from '../tracing/request-trace.js';
import type { Ending, PrefillEnding } from '../usage/ending.js';
import { outcomeOfPrefill } from '../usage/report.js';
import type { Bill, RequestNote } from '../usage/request-note.js';
import type { ExchangeParts } from './parts.js';
import { billFor, type Granted, policyFor } from './routing.js';

interface Order {
  readonly requestId: string;
  readonly replica: Replica;
  readonly decision: Assignment;
  readonly granted: Granted;
  readonly trace: RequestTrace | undefined;
  /** For the engine, if the picker makes no span of its own. */
  readonly traceContext: TraceContext | undefined;
}

interface Result {
  readonly ending: Ending;
  readonly hasHandedOver: boolean;
}

/** A request's stay on the replica that prefills it. It starts when it is made, and does not keep the body. */
export class PrefillLeg {
  /** Resolves when the decode may be sent, or with nothing if the prefill has failed before that. */
  readonly handover: Promise<Handover | undefined>;
  readonly result: Promise<Result>;
  readonly #stop = new AbortController();
  readonly #requestId: string;
  readonly #replica: Replica;
  readonly #bill: Bill;

  constructor(
    private readonly parts: Pick<ExchangeParts, 'fleet' | 'settlement' | 'metrics'>,
    { requestId, replica, decision, granted, trace, traceContext }: Order,
  ) {
    const [{ snapshot }, { endpoint }] = [parts.fleet, replica];
    [this.#requestId, this.#replica] = [requestId, replica];
    this.#bill = billFor(snapshot, granted, decision, { isPrefilled: true });
    const span = trace?.prefill(endpoint);
    const { handover, ending } = startPrefill(replica, {
      requestId,
      traceContext: span?.context ?? traceContext,
      body: granted.body,
      request: granted.request,
      signal: this.#stop.signal,
      policy: policyFor(endpoint, snapshot, granted),
      limitMs: snapshot.models.get(endpoint.model)?.disaggregation?.prefillLimitMs ?? 0,
    });
    this.handover = handover;
    this.result = Promise.all([ending, handover]).then(([end, found]) => {
      const told: PrefillEnding = end === 'completed' && !found ? 'no_handover' : end;
      span?.end(told);
      if (!this.#stop.signal.aborted) parts.metrics.prefilled(endpoint.model, told);
      return { ending: end, hasHandedOver: found !== undefined };
    });
  }

  stop(): void {
    this.#stop.abort();
  }

  /** For a request that ends before its decode is sent. Envoy has no bill for it, and may report its end to another picker. */
  settleAlone(note: RequestNote): void {
    const [requestId, bill, { endpoint, address = '' }] = [this.#requestId, this.#bill, this.#replica];
    const replica = { id: endpoint.id, pool: endpoint.pool, address };
    const durationMs = Math.max(0, Date.now() - bill.epochMs);
    this.parts.settlement.settlePrefill(outcomeOfPrefill({ requestId, note, bill, replica, durationMs }));
  }
}
