import { createProgram, runProgram } from '../../../common/cli.js';
import { Postgres } from '../../harness/postgres.js';
import { Sim } from '../../harness/sim.js';
import { requireCpuTimes } from '../machine/cpu-time.js';
import { Teardown } from '../machine/teardown.js';
import { compareKeyCounts } from './keys.js';
import { measureMonthReport } from './month-report.js';

async function bench({ quick = false }): Promise<void> {
  requireCpuTimes();
  const teardown = new Teardown();
  try {
    const postgres = await Postgres.start();
    teardown.add([postgres.pid], () => postgres.stop());
    const sim = await Sim.start({ 'token-ms': 0, 'prefill-tokens-per-sec': 0 });
    teardown.add([sim.command.pid], () => sim.stop());
    const createDatabase = (): Promise<string> => postgres.createDatabase();

    const sizes = quick ? { keys: 1000, requests: 10 } : { keys: 100_000, requests: 3000 };
    process.stdout.write(`${await compareKeyCounts({ ...sizes, engineUrl: sim.url, createDatabase, teardown })}\n\n`);
    process.stdout.write(`${await measureMonthReport(await createDatabase(), quick ? 10_000 : 10_000_000)}\n`);
  } finally {
    await teardown.run();
  }
}

await runProgram(
  createProgram('bench:tenancy', 'Measure what many keys and much usage cost, with real PostgreSQL.')
    .option('--quick', 'use small sizes, and only check that it runs')
    .action(bench),
);
