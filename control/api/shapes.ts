// The admin API's replies. They check what is sent, make the OpenAPI document, and give llmgw-ctl its types.
import { z } from 'zod';
import { staffRoles } from '../../common/staff-roles.js';
import { settings, throttleRates } from '../tenancy/scope.js';

const time = z.iso.datetime();

export const warned = z.object({
  warnings: z.array(z.string()).describe('Such as a picker that has not confirmed the change.'),
});

export const throttle = throttleRates.extend({ until: time });

const owner = z.string().nullable().describe('The id of the person whose own it is.');

export const group = z.object({
  id: z.string(),
  kind: z.string(),
  path: z.string(),
  settings,
  throttle: throttle.nullable(),
  owner,
  created_at: time,
});

export const key = z.object({
  id: z.string(),
  name: z.string(),
  project: z.string(),
  owner,
  prefix: z.string(),
  state: z.enum(['active', 'expired', 'revoked']),
  settings,
  created_at: time,
  expires_at: time.nullable(),
  revoked_at: time.nullable(),
  last_used_at: time.nullable(),
  old_secret_expires_at: time.nullable().describe('After a rotation.'),
});

export const keyWithSecret = key.extend({ key: z.string().describe('Shown only in this reply.') });

export const changedFields = z.record(z.string(), z.object({ from: z.unknown(), to: z.unknown() }));

export const applied = z.object({
  changes: z.array(
    z.object({
      action: z.string(),
      id: z.string().optional(),
      target: z.string(),
      fields: changedFields,
      key: z.string().optional(),
    }),
  ),
  unlisted: z
    .int()
    .describe("Keys and groups in the document's organisations that it does not list, and that were left alone."),
});

const totals = z.object({
  requests: z.number(),
  estimated_requests: z.number().describe('Those whose tokens no engine reported.'),
  prompt_tokens: z.number(),
  completion_tokens: z.number(),
  cached_tokens: z.number().describe('A part of the prompt tokens.'),
  units: z.number(),
});

export const groupings = ['org', 'team', 'project', 'key', 'model', 'requested_model', 'hour', 'day', 'month'] as const;
/** The columns of a report with these groupings. */
export function columnsOf(by: readonly string[]): { labels: string[]; figures: string[] } {
  const labels = [...new Set(by)].flatMap((name) => (name === 'key' ? ['key', 'key_id'] : name));
  return { labels, figures: Object.keys(totals.shape) };
}

const labels = z.object(Object.fromEntries([...groupings, 'key_id'].map((name) => [name, z.string().optional()])));

export const report = totals.extend({
  from: time,
  to: time,
  rows: z.array(z.object({ ...labels.shape, ...totals.shape })),
});

const [text, count] = [z.string().nullable(), z.int().nullable()];

export const request = z.object({
  request_id: z.string(),
  at: time,
  key_id: z.string(),
  key: text,
  project: text,
  api: z.string(),
  model: z.string(),
  served_model: z.string(),
  band: z.string(),
  queue_ms: count,
  replica: text,
  pool: text,
  cache_decision: text,
  retries: count,
  status: count,
  ending: z.string().describe('`unknown` while it runs, or if its end was never reported.'),
  details: text,
  ttft_ms: count,
  duration_ms: count,
  prompt_tokens: z.int(),
  completion_tokens: z.int(),
  cached_tokens: z.int(),
  estimated: z.boolean(),
  units: z.number(),
});

export const auditEntry = z.object({
  id: z.int(),
  at: time,
  actor: z.string(),
  action: z.string(),
  target: z.string(),
  target_id: text,
  details: changedFields,
});

export const token = z.object({ name: z.string(), roles: z.array(z.enum(staffRoles)), created_at: time });

export const status = z.object({
  release: z.string(),
  leader: z.string().describe('The id of the control that answers.'),
  epoch: z.int(),
  store: z.string(),
  store_id: z.string(),
  tenancy_version: z.int().nullable().describe('Null while the store does not answer.'),
  foreign_stores: z
    .array(z.string())
    .describe('The ids of other stores, whose pickers or agents call and are refused.'),
  standbys: z.array(
    z.object({
      id: z.string(),
      release: z.string(),
      differs_in: z.array(z.string()).describe("The settings in which its config is not the leader's."),
    }),
  ),
  pickers: z.array(z.object({ id: z.string(), release: z.string(), tenancy_version: count })),
  missing_pickers: z
    .array(z.string())
    .describe('They went without a goodbye in the last day, and may still be serving.'),
});

export const restored = z.object({ rows: z.int() });

export const error = z.object({
  error: z.object({ message: z.string(), type: z.string(), param: text, code: z.string() }),
});

/** A route's replies. */
export function answers<Shape extends z.ZodType>(shape: Shape): { 200: Shape; default: typeof error } {
  return { 200: shape, default: error };
}
