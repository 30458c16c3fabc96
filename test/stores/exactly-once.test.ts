import { expect, test } from 'vitest';
import { Admin, levelsOf } from '../harness/admin.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { Postgres, query } from '../harness/postgres.js';
import { Redis } from '../harness/redis.js';
import { Sim } from '../harness/sim.js';
import { inParallel, StreamReader } from '../harness/streams.js';

const total = 10_000;

test(
  'after 10,000 mixed requests, with control killed midway, each has one row and the tokens add up',
  { timeout: 400_000 },
  async () => {
    const [postgres, redis] = await Promise.all([forThisTest(Postgres.start()), forThisTest(Redis.start())]);
    // Requests that complete have engines of their own, whose totals can then be compared exactly.
    const fast = { 'token-ms': 0.01, 'prefill-tokens-per-sec': 0 };
    const [one, two, slow, failing] = await Promise.all(
      [fast, fast, { 'token-ms': 5 }, fast].map((flags) => forThisTest(Sim.start(flags))),
    );
    await failing.setFaults({ status: 500 });
    const model = (name: string, ...sims: Sim[]) => ({
      name,
      endpoints: sims.map(({ url }) => ({ url, served_model: 'm' })),
    });
    const database = await postgres.createDatabase();
    const config = {
      models: [model('m', one, two), model('slow', slow), model('failing', failing)],
      redis: { timeout: '3s' },
    };
    const gateway = await forThisTest(Gateway.start(config, ['--database', database, '--redis', redis.url]));
    const admin = new Admin(gateway.announced);
    const keys = await inParallel({ count: 7 }, (i) =>
      admin.createKey({ rpm: 1e6, concurrency: 100 }, `org/t${i % 2}/p${i}`),
    );
    await admin.setLimits('org', { budget: 1e9 });

    const crashes: Promise<void>[] = [];
    const ids = await inParallel({ count: total, width: 24 }, async (i) => {
      if (i === 0.3 * total || i === 0.7 * total) crashes.push(gateway.crash('control'));
      const kind = ['whole', 'streamed', 'whole', 'streamed', 'cancelled', 'whole', 'streamed', 'failed'][i % 8];
      const fields = {
        model: { cancelled: 'slow', failed: 'failing' }[kind] ?? 'm',
        stream: kind === 'streamed' || kind === 'cancelled',
        max_tokens: kind === 'cancelled' ? 5000 : 1 + (i % 5),
        ignore_eos: true,
        messages: [{ role: 'user', content: `topic ${i % 50} `.repeat(1 + (i % 30)) }],
      };
      const reply = await gateway.chat(fields, keys[i % keys.length].sending);
      if (kind === 'cancelled') await (await new StreamReader(reply).readEvents(2)).leave();
      else await reply.text();
      expect(reply.status).toBe(kind === 'failed' ? 500 : 200);
      return reply.headers.get('x-request-id');
    });
    await Promise.all(crashes);

    await expect
      .poll(() => query(database, 'select count(*) from usage where is_final'))
      .toEqual([{ count: `${total}` }]);
    expect((await query(database, 'select request_id from usage')).map((row) => row.request_id).sort()).toEqual(
      ids.sort(),
    );
    const stats = await Promise.all([one, two, slow, failing].map((sim) => sim.stats()));
    expect(stats.reduce((sum, { received }) => sum + received, 0)).toBe(total);

    const engines = (field: string) => stats[0][field] + stats[1][field];
    const completed = await admin.usage({ model: 'm' });
    expect(completed).toMatchObject({
      ...{ requests: 0.75 * total, estimated_requests: 0, prompt_tokens: engines('prompt_tokens') },
      ...{ completion_tokens: engines('completion_tokens'), cached_tokens: engines('cached_tokens') },
    });
    expect(completed.cached_tokens).toBeGreaterThan(0);
    expect(await admin.usage({ model: 'slow' })).toMatchObject({ requests: total / 8, estimated_requests: total / 8 });
    expect(await admin.usage({ model: 'failing' })).toMatchObject({ requests: total / 8, units: 0 });

    const [{ units }] = await query(database, 'select sum(cost_micros) / 1e6 as units from usage');
    expect(await admin.usage()).toMatchObject({ requests: total, units: Number(units) });
    const month = await admin.call('GET', '/usage');
    await expect.poll(async () => (await levelsOf(gateway, keys[0]))[3].budget.remaining).toBe(1e9 - month.units);
  },
);
