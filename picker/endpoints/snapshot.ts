import type { Config, KeyConfig, ModelConfig } from '../../common/config/schema.js';
import { silenceLimitMs } from '../../common/envoy-contract.js';
import type { Placed } from '../../proto/gen/llmgw/v1/endpoint_feed_pb.js';
import type { Caller } from '../access/caller.js';
import { type Price, priceOf } from '../access/price.js';
import { type AdmissionPolicy, admissionPolicyOf } from '../admission/policy.js';
import { coordinationKeys } from '../coordination/keys.js';
import { RoutingProfile } from '../scheduling/routing-profile.js';
import type { Endpoint } from './endpoint.js';
import type { HealthPolicy } from './health.js';
import { endpointOf, providerOf } from './listed.js';
import { withPlaced } from './placed-models.js';
import { type Sleep, sleepOf } from './waking.js';

/** Everything that the picker is told, as opposed to what it observes. It is replaced whole and never changed. */
export interface Snapshot {
  readonly builtAt: Date;
  /** By name and by alias. Each adapter is one too. */
  readonly models: ReadonlyMap<string, Model>;
  readonly endpoints: readonly Endpoint[];
  /** Of replicas that are loading. */
  readonly upcomingUrls: readonly string[];
  /** The config's keys, by their SHA-256. */
  readonly callers: ReadonlyMap<string, Caller> | 'anyone';
  readonly profiles: ReadonlyMap<string, RoutingProfile>;
  readonly admission: AdmissionPolicy;
  readonly healthPolicy: HealthPolicy;
  readonly router: Config['router'];
  readonly dropIn: Config['picker']['drop_in'];
  readonly maxBodyBytes: number;
  readonly uploadLimitMs: number;
}

export interface Model {
  readonly kind: 'model';
  readonly name: string;
  /** For an adapter: the model whose replicas serve it. */
  readonly base?: string;
  /** The paths that may reach it. Absent means all. */
  readonly routes: readonly string[] | undefined;
  /** If any of its endpoints has a role. */
  readonly disaggregation: { readonly minPromptTokens: number; readonly prefillLimitMs: number } | undefined;
  /** Catalog names, in order of preference. */
  readonly fallbacks: readonly string[];
  readonly budgetFallback: string | undefined;
  /** Chooses its coordinator. */
  readonly coordinationKey: number;
  readonly price: Price;
  /** What a request without a cap reserves for each sequence. */
  readonly defaultOutputTokens: number;
  readonly routingProfile: RoutingProfile;
  /** The different ones among its endpoints: priorities from the highest, contexts from the smallest. */
  readonly priorities: readonly number[];
  readonly contextSizes: readonly number[];
  readonly sleep: Sleep | undefined;
}

export function buildSnapshot(inFile: Config, placed?: Placed): Snapshot {
  const config = placed ? { ...inFile, models: withPlaced(inFile, placed) } : inFile;
  const { router } = config;
  const admission = admissionPolicyOf(router.admission);
  const profiles = new Map(
    Object.entries(router.profiles).map(([name, profile]) => [name, new RoutingProfile(profile, admission)]),
  );
  const catalogNames = new Map(config.models.flatMap((model) => namesOf(model).map((name) => [name, model.name])));
  const inCatalog = (names: readonly string[]): string[] => names.flatMap((name) => catalogNames.get(name) ?? []);
  const keys = coordinationKeys(
    new Map(config.models.map((one) => [one.name, inCatalog([...one.fallbacks, one.budget_fallback ?? ''])])),
  );
  const builtAt = new Date();
  const sleeps = new Map(placed?.waking.map((one) => [one.model, sleepOf(one, builtAt.getTime())]));
  const tunings = new Map(placed?.tunings.map((one) => [`${one.model} ${one.pool}`, one]));

  const modelOf = (model: ModelConfig): Model => {
    const { name, fallbacks, endpoints, disaggregation, routing_profile = router.default_profile } = model;
    const routingProfile = profiles.get(routing_profile);
    if (!routingProfile) throw new Error(`the config's check let the unknown profile ${routing_profile} through`);
    return {
      kind: 'model',
      name,
      routes: model.routes,
      disaggregation: endpoints.some(({ role }) => role)
        ? { minPromptTokens: disaggregation.min_prompt_tokens, prefillLimitMs: disaggregation.prefill_timeout.ms }
        : undefined,
      fallbacks: inCatalog(fallbacks),
      budgetFallback: inCatalog([model.budget_fallback ?? ''])[0],
      coordinationKey: keys.get(name) ?? 0,
      price: priceOf(model),
      defaultOutputTokens: model.default_output_tokens,
      routingProfile,
      priorities: [...new Set(endpoints.map(({ priority }) => priority))].sort((a, b) => b - a),
      contextSizes: [...new Set(endpoints.map(({ max_context = Infinity }) => max_context))].sort((a, b) => a - b),
      sleep: sleeps.get(name),
    };
  };
  const callerOf = (key: KeyConfig): Caller => ({
    kind: 'caller',
    keyId: `config:${key.name}`,
    keyName: key.name,
    levels: [],
    allowedModels: key.models && new Set([...key.models, ...inCatalog(key.models)]),
    routingProfile: key.routing_profile,
    band: key.band,
    tenant: key.tenant ?? key.name,
  });

  return {
    builtAt,
    models: new Map(config.models.flatMap((model) => entriesOf(model, modelOf(model)))),
    endpoints: config.models.flatMap((model) => [
      ...model.endpoints.map((one) => endpointOf(one, model, config, tunings.get(`${model.name} ${one.pool}`))),
      ...(model.provider ? [providerOf(model.provider, model)] : []),
    ]),
    upcomingUrls: placed?.upcomingUrls ?? [],
    callers: config.auth === 'none' ? 'anyone' : new Map(config.keys.map((key) => [key.sha256, callerOf(key)])),
    profiles,
    admission,
    healthPolicy: {
      cooldownMs: router.cooldown_seconds.ms,
      stallMs: silenceLimitMs(config),
      breaker: {
        failures: router.breaker.failures,
        openMs: router.breaker.open_for.ms,
        maxOpenMs: router.breaker.max_open_for.ms,
      },
    },
    router,
    dropIn: config.picker.drop_in,
    maxBodyBytes: config.gateway.max_body_size.bytes,
    uploadLimitMs: config.gateway.timeouts.upload.ms,
  };
}

/** An adapter has no fallbacks: another model would not have been tuned. */
function entriesOf(config: ModelConfig, model: Model): (readonly [string, Model])[] {
  const adapters = config.adapters.map(({ name, price = config.price }) => {
    const adapter = {
      ...model,
      name,
      base: model.name,
      price: priceOf({ price }),
      fallbacks: [],
      budgetFallback: undefined,
    };
    return [name, adapter] as const;
  });
  return [...namesOf(config).map((name) => [name, model] as const), ...adapters];
}

function namesOf(model: ModelConfig): string[] {
  return [model.name, ...model.aliases];
}
