// What a month's report reads. The rows are made by SQL, since sending them through the gateway would take hours.
import pg from 'pg';
import { Store } from '../../../control/store/store.js';
import { usageReport } from '../../../control/usage/report.js';
import { table } from '../report/markdown.js';
import { median } from '../statistics.js';

const fill = (requests: number): string[] => [
  `insert into usage (request_id, at, is_final, key_id, project_id, team_id, org_id, api, model, served_model, band, ending,
                      prompt_tokens, completion_tokens, cached_tokens, is_estimated, cost_micros)
   select lpad(i::text, 36, '0'), timestamptz '2026-03-01Z' + interval '744 hours' * (i::float8 / ${requests}), true,
          'key_' || i % 200, 'project_' || i % 200, 'team_' || i % 40, 'org', 'chat', 'm', 'm', 'silver', 'completed',
          i % 1000, i % 300, 0, false, (i % 1000 + i % 300) * 1e6
   from generate_series(0, ${requests - 1}) i`,
  `insert into usage_hourly
   select date_trunc('hour', at, 'UTC'), key_id, project_id, team_id, org_id, model, served_model,
          count(*), 0, sum(prompt_tokens), sum(completion_tokens), sum(cached_tokens), sum(cost_micros)
   from usage group by 1, 2, 3, 4, 5, 6, 7`,
  'analyze',
];

const fromRequests =
  'select team_id, count(*), sum(prompt_tokens), sum(completion_tokens), sum(cost_micros) from usage group by 1';

export async function measureMonthReport(url: string, requests: number): Promise<string> {
  const store = await Store.open({ url });
  const client = new pg.Client(url);
  await client.connect();
  try {
    for (const statement of fill(requests)) await client.query(statement);
    const rollups = Number((await client.query('select count(*) from usage_hourly')).rows[0].count);
    const rawMs = await timed(() => client.query(fromRequests));

    // While this lock is held, any read of the requests would wait until it failed.
    await client.query('begin; lock table usage in access exclusive mode');
    const reportMs = await timed(async () => {
      const report = await usageReport(store.tables, {
        from: new Date('2026-03'),
        to: new Date('2026-04'),
        by: ['team'],
      });
      if (report.requests !== requests) throw new Error(`the report counts ${report.requests} of ${requests} requests`);
    });
    return table([
      ['A month of 200 keys, by team', 'Rows', 'ms', 'Ratio'],
      [
        'The report, with the table of requests locked',
        rollups.toLocaleString('en'),
        reportMs.toFixed(0),
        (reportMs / rawMs).toFixed(3),
      ],
      ['The same sums from that table', requests.toLocaleString('en'), rawMs.toFixed(0), '1'],
    ]);
  } finally {
    await Promise.all([client.end(), store.close()]);
  }
}

async function timed(task: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let i = 0; i < 3; i++) {
    const startMs = performance.now();
    await task();
    times.push(performance.now() - startMs);
  }
  return median(times);
}
