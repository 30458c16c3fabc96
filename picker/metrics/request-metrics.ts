import { Counter, Histogram, type Registry } from 'prom-client';
import type { Outcome } from '../usage/outcome.js';

const secondsBuckets = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 900];

/** What requests came to. Labels come from the catalog only, so no client can add a series. */
export class RequestMetrics {
  readonly #requests: Counter;
  readonly #endings: Counter;
  readonly #retries: Counter;
  readonly #tokens: Counter;
  readonly #estimatedTokens: Counter;
  readonly #cachedTokens: Counter;
  readonly #duration: Histogram;
  readonly #ttft: Histogram;

  constructor(registry: Registry) {
    const registers = [registry];
    const counter = (name: string, labelNames: string[], help: string): Counter =>
      new Counter({ name, help, labelNames, registers });
    const histogram = (name: string, help: string): Histogram =>
      new Histogram({ name, help, labelNames: ['model', 'pool'], buckets: secondsBuckets, registers });

    this.#requests = counter('llmgw_requests_total', ['model', 'pool', 'status'], 'Requests by the status they got.');
    this.#endings = counter('llmgw_request_endings_total', ['model', 'ending'], 'Requests by how they ended.');
    this.#retries = counter('llmgw_retries_total', ['model'], 'Attempts after the first.');
    this.#tokens = counter('llmgw_tokens_total', ['model', 'direction'], 'Tokens used, estimates included.');
    this.#estimatedTokens = counter(
      'llmgw_estimated_tokens_total',
      ['model', 'direction'],
      'The part of llmgw_tokens_total that no engine reported.',
    );
    this.#cachedTokens = counter(
      'llmgw_cached_tokens_total',
      ['model'],
      "Prompt tokens served from an engine's cache.",
    );
    this.#duration = histogram('llmgw_request_duration_seconds', 'From arrival to end, of dispatched requests.');
    this.#ttft = histogram('llmgw_ttft_seconds', "From arrival to a stream's first event.");
  }

  record({ model = '', replica, status, ending, attempts, durationMs, ttftMs, usage }: Outcome): void {
    const pool = replica?.pool ?? '';
    this.#requests.inc({ model, pool, status });
    this.#endings.inc({ model, ending });
    if (attempts > 1) this.#retries.inc({ model }, attempts - 1);
    if (replica) this.#duration.observe({ model, pool }, durationMs / 1000);
    if (ttftMs !== undefined) this.#ttft.observe({ model, pool }, ttftMs / 1000);
    if (!usage) return;

    for (const counter of usage.estimated ? [this.#tokens, this.#estimatedTokens] : [this.#tokens]) {
      counter.inc({ model, direction: 'prompt' }, usage.promptTokens);
      counter.inc({ model, direction: 'completion' }, usage.completionTokens);
    }
    this.#cachedTokens.inc({ model }, usage.cachedTokens);
  }
}
