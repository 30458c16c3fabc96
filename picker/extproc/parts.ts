import type { Clock } from '../../common/clock.js';
import type { Counters } from '../access/counters/counters.js';
import type { Limiter } from '../access/limiter.js';
import type { Requester } from '../coordination/requester.js';
import type { Fleet } from '../endpoints/fleet.js';
import type { Tokenizer } from '../engines/tokenizer.js';
import type { TenancyCopy } from '../link/tenancy-copy.js';
import type { DecisionMetrics } from '../metrics/decision-metrics.js';
import type { LargeBodyReader } from '../openai/reader.js';
import type { Tracing } from '../tracing/tracing.js';
import type { Accounting } from '../usage/accounting.js';
import type { Ledger } from '../usage/ledger.js';
import type { Settlement } from '../usage/settlement.js';

export interface ExchangeParts {
  readonly fleet: Fleet;
  /** Absent without a control service. */
  readonly tenancy: TenancyCopy | undefined;
  readonly counters: Counters;
  readonly ledger: Ledger;
  readonly limiter: Limiter;
  readonly requester: Requester;
  readonly accounting: Accounting;
  readonly settlement: Settlement;
  readonly metrics: DecisionMetrics;
  readonly tokenizer: Tokenizer;
  readonly largeBodies: LargeBodyReader;
  /** Absent while tracing is off. */
  readonly tracing: Tracing | undefined;
  readonly clock: Clock;
}
