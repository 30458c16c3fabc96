import type { UsageRecord } from '../../common/usage-record.js';

export function usageRecord(fields: Partial<UsageRecord> = {}): UsageRecord {
  return {
    ...{ request_id: 'request', at_ms: Date.UTC(2090, 0), is_final: true, ending: 'completed' },
    ...{ key_id: 'key', project_id: 'project', team_id: 'team', org_id: 'org' },
    ...{ api: 'chat', model: 'm', served_model: 'm', band: 'silver' },
    ...{ prompt_tokens: 5, completion_tokens: 3, cached_tokens: 0, is_estimated: false, cost_micros: '8000000' },
    ...fields,
  };
}
