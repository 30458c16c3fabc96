// What a request must reserve, and on whose counters.
import { type Api, generates, servesApi } from '../../common/apis.js';
import { periodEndMs, periodName } from '../../common/money.js';
import { maxCount } from '../../common/usage-record.js';
import type { Model, Snapshot } from '../endpoints/snapshot.js';
import type { InferenceRequest } from '../openai/request.js';
import type { Ledger } from '../usage/ledger.js';
import { type Caller, mayUse } from './caller.js';
import type { Meter } from './counters/counters.js';
import { costMicrosOf } from './price.js';

export interface Purchase {
  readonly api: Api;
  readonly caller: Caller;
  readonly model: Model;
  readonly request: Pick<InferenceRequest, 'estimatedPromptTokens' | 'maxOutputTokens' | 'isCapped' | 'sequences'>;
}

/** One way to serve a request: any of these models, at the cost of the dearest. */
interface Offer {
  readonly models: readonly string[];
  readonly costMicros: bigint;
}

interface Quote {
  readonly tokens: number;
  readonly offers: readonly Offer[];
  /** The prompt alone, on whichever of the offers' models charges most for it. */
  readonly promptMicros: bigint;
}

/** A request without a cap reserves at most this part of a limit, so that it fits and leaves room for others. */
const uncappedShare = 1 / 4;

export function metersOf({ levels }: Caller, ledger: Ledger, epochMs: number): Meter[] {
  return levels.flatMap(({ id, rpm, tpm, concurrency, budget }) => {
    const rates = { scopeId: id, rpm, tpm, concurrency };
    if (!budget) return (rpm ?? tpm ?? concurrency) === undefined ? [] : rates;
    const period = periodName(budget.period, epochMs);
    const endsInMs = periodEndMs(budget.period, epochMs) - epochMs;
    return {
      budget: {
        period,
        history: ledger.history,
        endsInMs,
        limitMicros: budget.limitMicros,
        floorMicros: ledger.spentMicros(id, period),
        storedMicros: ledger.stored.get(id, period),
      },
      ...rates,
    };
  });
}

function mayServe({ api, caller }: Purchase, model: Model): boolean {
  return mayUse(caller, model) && servesApi(model, api);
}

/** The model, and then the fallbacks that may serve the request. */
export function servingModels({ models }: Snapshot, purchase: Purchase, model: Model): Model[] {
  return [model, ...model.fallbacks.flatMap((name) => models.get(name) ?? []).filter((one) => mayServe(purchase, one))];
}

/** The offers get cheaper: with every fallback, without the dearer ones, and then the model's budget fallback. */
export function quote(snapshot: Snapshot, purchase: Purchase): Quote {
  const { model, request } = purchase;
  const tokens = { promptTokens: request.estimatedPromptTokens, completionTokens: outputToReserve(purchase) };
  const costOn = ({ price }: Model): bigint => costMicrosOf(price, tokens);
  const offerOf = (first: Model, atMost = costOn(first)): Offer => ({
    models: servingModels(snapshot, purchase, first).flatMap((one) => (costOn(one) <= atMost ? one.name : [])),
    costMicros: atMost,
  });

  const dearest = highest(servingModels(snapshot, purchase, model).map(costOn));
  const cheap = snapshot.models.get(model.budgetFallback ?? '');
  const offers = [offerOf(model, dearest)];
  for (const first of [model, cheap]) {
    if (first && mayServe(purchase, first) && offers.every(({ costMicros }) => costOn(first) < costMicros))
      offers.push(offerOf(first));
  }
  const { promptTokens, completionTokens } = tokens;
  const offered = offers.flatMap(({ models }) => models.flatMap((name) => snapshot.models.get(name) ?? []));
  const promptMicros = highest(offered.map(({ price }) => costMicrosOf(price, { promptTokens })));
  return { tokens: promptTokens + completionTokens, offers, promptMicros };
}

function highest(costsMicros: readonly bigint[]): bigint {
  return costsMicros.reduce((a, b) => (a > b ? a : b), 0n);
}

function outputToReserve({ api, caller, model, request }: Purchase): number {
  const { estimatedPromptTokens: promptTokens, maxOutputTokens = 0, isCapped, sequences } = request;
  if (!generates(api)) return 0;
  const stated = Math.min(maxOutputTokens * sequences, maxCount);
  if (isCapped) return stated;

  const promptMicros = costMicrosOf(model.price, { promptTokens });
  const rooms = caller.levels.flatMap(({ tpm = Infinity, budget }) => [
    tpm - promptTokens,
    budget && model.price.output > 0 ? Number(budget.limitMicros - promptMicros) / model.price.output : Infinity,
  ]);
  const usual = Math.min(model.defaultOutputTokens * sequences, maxCount);
  // With none, a model that charges only for output would pass for a free one.
  return Math.max(1, stated, Math.floor(Math.min(usual, uncappedShare * Math.min(...rooms))));
}
