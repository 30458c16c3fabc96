import { type Counter, Histogram, type Registry } from 'prom-client';
import { pickerReplyDetails } from '../../common/envoy-contract.js';
import { choices, countersIn, everyPair } from '../../common/metrics.js';
import type { Fleet } from '../endpoints/fleet.js';
import { endings } from '../usage/ending.js';
import type { Outcome } from '../usage/outcome.js';

const secondsBuckets = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 900];
const tokenBuckets = [0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1];

/** The refusals that are the installation's fault, and not the client's. */
const outages = ['no_endpoint', 'queue_full', 'queue_timeout'];

/** What requests came to. Labels come from the catalog only, so no client can add a series. */
export class RequestMetrics {
  readonly #requests: Counter;
  readonly #endings: Counter;
  readonly #refusals: Counter;
  readonly #retries: Counter;
  readonly #tokens: Counter;
  readonly #estimatedTokens: Counter;
  readonly #cachedTokens: Counter;
  readonly #duration: Histogram;
  readonly #ttft: Histogram;
  readonly #tpot: Histogram;

  constructor(registry: Registry, fleet: Fleet) {
    const counter = countersIn(registry);
    const histogram = (name: string, help: string, buckets = secondsBuckets): Histogram =>
      new Histogram({ name, help, labelNames: ['model', 'pool'], buckets, registers: [registry] });
    const eachModel = (): string[][] => fleet.modelNames.map((model) => [model]);
    const eachModelWith = (values: readonly string[]) => () => everyPair(fleet.modelNames, values);
    const eachDirection = eachModelWith(['prompt', 'completion']);

    this.#requests = counter(
      'llmgw_requests_total',
      ['model', 'pool', 'status'],
      'Requests by the status that they got. 499 is a client that left before any reply. `model` and `pool` are empty until they are known.',
    );
    this.#endings = counter(
      'llmgw_request_endings_total',
      ['model', 'ending'],
      `Requests by how they ended: ${choices(endings)}. A stream that breaks still has status 200, so alert on this one.`,
      eachModelWith(endings),
    );
    this.#refusals = counter(
      'llmgw_refusals_total',
      ['model', 'code'],
      "Requests that the gateway answered itself, by the `code` in the picker's error, or `envoy` if the error was Envoy's.",
      eachModelWith(outages),
    );
    this.#retries = counter('llmgw_retries_total', ['model'], "Attempts after a request's first.", eachModel);
    this.#tokens = counter(
      'llmgw_tokens_total',
      ['model', 'direction'],
      'Tokens used, as `prompt` or `completion`, estimates included.',
      eachDirection,
    );
    this.#estimatedTokens = counter(
      'llmgw_estimated_tokens_total',
      ['model', 'direction'],
      'The part of `llmgw_tokens_total` that no engine reported.',
      eachDirection,
    );
    this.#cachedTokens = counter(
      'llmgw_cached_tokens_total',
      ['model'],
      'Prompt tokens that engines found in their caches. vLLM says so only with `--enable-prompt-tokens-details`, and SGLang with `--enable-cache-report`.',
      eachModel,
    );
    this.#duration = histogram(
      'llmgw_request_duration_seconds',
      'From arrival at Envoy to the end, of requests that were sent to a replica.',
    );
    this.#ttft = histogram('llmgw_ttft_seconds', "From arrival at Envoy to a stream's first event.");
    this.#tpot = histogram(
      'llmgw_tpot_seconds',
      "A completed stream's mean time for each token after the first.",
      tokenBuckets,
    );
  }

  record(outcome: Outcome): void {
    const { model = '', replica, status, ending, details, attempts, durationMs, ttftMs, usage } = outcome;
    const pool = replica?.pool ?? '';
    this.#requests.inc({ model, pool, status });
    this.#endings.inc({ model, ending });
    if (ending === 'refused') this.#refusals.inc({ model, code: codeIn(details) });
    if (attempts > 1) this.#retries.inc({ model }, attempts - 1);
    if (replica) this.#duration.observe({ model, pool }, durationMs / 1000);
    if (ttftMs !== undefined) this.#ttft.observe({ model, pool }, ttftMs / 1000);
    if (ttftMs !== undefined && ending === 'completed' && usage && usage.completionTokens > 1)
      this.#tpot.observe({ model, pool }, Math.max(0, durationMs - ttftMs) / 1000 / (usage.completionTokens - 1));
    this.countTokens(outcome);
  }

  countTokens({ model = '', usage }: Outcome): void {
    if (!usage) return;
    for (const counter of usage.estimated ? [this.#tokens, this.#estimatedTokens] : [this.#tokens]) {
      counter.inc({ model, direction: 'prompt' }, usage.promptTokens);
      counter.inc({ model, direction: 'completion' }, usage.completionTokens);
    }
    this.#cachedTokens.inc({ model }, usage.cachedTokens);
  }
}

/** Envoy's own details are free text, which would make a series of each. */
function codeIn(details: string): string {
  return details.startsWith(pickerReplyDetails) ? details.slice(pickerReplyDetails.length) : 'envoy';
}
