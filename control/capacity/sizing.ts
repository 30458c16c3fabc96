// From a target to the replicas that it needs.
import { servesApi } from '../../common/apis.js';
import { maxReplicas } from '../../common/config/fleet-schema.js';
import { AdminError } from '../errors.js';
import { replicasByModel, shardSpecsOf } from '../fleet/replica.js';
import { gpusOf } from '../placement/template.js';
import { Draft } from '../reconcile/draft.js';
import { hasRoles } from '../reconcile/pairs.js';
import type { Goal, World } from '../reconcile/world.js';
import type { CapacityProfiles } from './capacity-profiles.js';
import { cheapestMix } from './cheapest-mix.js';

export type Target = { readonly requests_per_sec: number } | { readonly tokens_per_sec: number };

export interface Share {
  readonly profile: string;
  readonly gpu_class: string | null;
  readonly replicas: number;
  readonly gpus: number;
  readonly cost: number;
  readonly requests_per_sec: number;
  readonly tokens_per_sec: number;
}

/** A replica without GPUs costs as one GPU of this class. */
const cpuClass = 'cpu';

/** The model's own replicas count as free room, and other models' stay where they are. */
export function size(
  { model, templates }: Goal,
  target: Target,
  { world, profiles }: { world: World; profiles: CapacityProfiles },
): { mix: Share[]; warnings: string[] } {
  if (hasRoles(templates))
    throw new AdminError(
      'conflict',
      `\`${model}\` cannot be sized for a target: it has prefill and decode pairs, and \`bench\` measures only single replicas; use \`disaggregation.pairs\` with \`scaling\` or \`llmgw-ctl scale\``,
    );
  const config = profiles.subjectsOf(model)[0]?.model;
  const unit = 'tokens_per_sec' in target ? 'tokens_per_sec' : 'requests_per_sec';
  const rate = 'tokens_per_sec' in target ? target.tokens_per_sec : target.requests_per_sec;
  const warnings: string[] = [];
  const offers = templates.flatMap((template) => {
    const { profile, launch } = template;
    const found = profiles.all.find((one) => one.model === model && one.profile === profile);
    if (!found || found.stale) {
      const cause = found?.stale ? `its capacity is stale (${found.stale})` : 'its capacity has not been measured';
      const advice =
        config && !servesApi(config, 'chat')
          ? "`bench` takes chats, which the model's `routes` leave out, so use `scaling` or `llmgw-ctl scale`"
          : `run \`llmgw-ctl bench ${model} --profile ${profile} --save\``;
      warnings.push(`\`${profile}\` is left out: ${cause}; ${advice}`);
      return [];
    }
    const { requests_per_sec, throughput_tokens_per_sec: tokens_per_sec, prompt_tokens, output_tokens } = found.saved;
    const each = { requests_per_sec, tokens_per_sec };
    const cost = Math.max(1, gpusOf(launch)) * (world.policy.gpu_classes.get(launch.gpuClass || cpuClass)?.cost ?? 1);
    return { template, rate: each[unit], cost, each, shape: prompt_tokens / output_tokens };
  });
  if (offers.length === 0) throw new AdminError('conflict', warnings.join('\n'));
  const shapes = offers.map(({ shape }) => shape);
  if (Math.max(...shapes) > 1.2 * Math.min(...shapes))
    warnings.push('the profiles were measured with different requests, so their figures do not compare');

  const draft = new Draft(world, () => '');
  draft.placer.release(replicasByModel(world.nodes).get(model)?.flatMap(shardSpecsOf) ?? []);
  const { min = 0, max } = config?.scaling ?? {};
  const demand = { model, rate, minReplicas: min, maxReplicas: max ?? maxReplicas };
  const { counts, mostRate, isCertain } = cheapestMix(offers, demand, draft);
  if (!counts && !isCertain)
    throw new AdminError(
      'conflict',
      `there are too many mixes to try, and the best that was found for \`${model}\` serves ${tidy(mostRate)} a second`,
    );
  if (!isCertain) warnings.push('there are too many mixes to try them all, so a cheaper one may exist');
  if (!counts) {
    const bounds = `the room that is free${max ? ` and \`scaling.max\` of ${max}` : ''}`;
    const most = `${tidy(mostRate)} ${unit.replace('_per_sec', '')} a second`;
    const cause =
      mostRate >= rate ? `\`scaling.min\` of ${min} does not fit` : `${bounds} allow${max ? '' : 's'} at most ${most}`;
    throw new AdminError('conflict', [`\`${model}\` cannot meet the target: ${cause}`, ...warnings].join('\n'));
  }

  const mix = offers.flatMap((offer) => {
    const [replicas, { profile, launch }] = [counts.get(offer) ?? 0, offer.template];
    if (replicas === 0) return [];
    return {
      profile,
      gpu_class: launch.gpuClass || null,
      replicas,
      gpus: replicas * gpusOf(launch),
      cost: tidy(replicas * offer.cost),
      requests_per_sec: tidy(replicas * offer.each.requests_per_sec),
      tokens_per_sec: tidy(replicas * offer.each.tokens_per_sec),
    };
  });
  return { mix, warnings };
}

export function tidy(value: number): number {
  return Number(value.toPrecision(8));
}
