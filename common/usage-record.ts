// One request's usage, as the picker spools it and control stores it. A segment of the spool is a header line and then one
// record on each line. Every later release must read what this one writes: add only optional fields.
import { z } from 'zod';
import { parseJson } from './json.js';
import { periodName, periods } from './money.js';

const segmentFormat = 1;
export const segmentHeader = `${JSON.stringify({ format: segmentFormat })}\n`;

export const maxCount = 2 ** 31 - 1;

// PostgreSQL refuses a NUL or half a surrogate pair, and would refuse the whole batch with it.
const text = z.string().transform((value) => value.slice(0, 300).replace(/[\0\p{Surrogate}]/gu, '\ufffd'));
const count = z.number().transform((value) => Math.max(0, Math.min(Math.round(value), maxCount)));
const micros = z.string().regex(/^\d{1,30}$/);

const schema = z.object({
  request_id: text,
  /** When its limits were checked, which decides the period that pays. */
  at_ms: z.int().min(0).max(Date.UTC(9999, 0)),
  /** False for the estimate made at dispatch. The final record replaces that, whichever arrives first. */
  is_final: z.boolean(),
  key_id: text,
  /** Empty for a key from the config, and without keys. */
  project_id: text,
  team_id: text,
  org_id: text,
  api: text,
  model: text,
  served_model: text,
  band: text,
  replica: text.optional(),
  pool: text.optional(),
  cache_decision: text.optional(),
  attempts: count.optional(),
  status: count.optional(),
  ending: text,
  details: text.optional(),
  queue_ms: count.optional(),
  ttft_ms: count.optional(),
  duration_ms: count.optional(),
  prompt_tokens: count,
  completion_tokens: count,
  cached_tokens: count,
  is_estimated: z.boolean(),
  cost_micros: micros,
  /** The cost of the estimate that this record replaces. */
  replaces_micros: micros.optional(),
});

export type UsageRecord = z.output<typeof schema>;

export type Segment =
  | { readonly kind: 'records'; readonly records: UsageRecord[]; readonly damagedLines: number }
  | { readonly kind: 'newer'; readonly format: number };

/** A crash or a full disk can tear a line. That costs the one record. */
export function readSegment(segment: string): Segment {
  const values = segment.split('\n').flatMap((line) => (line === '' ? [] : [parseJson(line)]));
  const format = z.object({ format: z.int() }).safeParse(values[0]).data?.format;
  if (format !== undefined && format > segmentFormat) return { kind: 'newer', format };
  const lines = values.slice(format === undefined ? 0 : 1);
  const records = lines.flatMap((value) => schema.safeParse(value).data ?? []);
  return { kind: 'records', records, damagedLines: lines.length - records.length };
}

type Payer = Pick<UsageRecord, 'at_ms' | 'key_id' | 'project_id' | 'team_id' | 'org_id'>;

/** Each total that a record's cost counts towards. */
export function totalsOf({ at_ms, key_id, project_id, team_id, org_id }: Payer): { scopeId: string; period: string }[] {
  if (org_id === '') return [];
  return periods
    .map((period) => periodName(period, at_ms))
    .flatMap((period) => [key_id, project_id, team_id, org_id].map((scopeId) => ({ scopeId, period })));
}
