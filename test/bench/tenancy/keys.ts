// What the number of keys costs a request, and a change.
import { hashApiKey } from '../../../common/api-key.js';
import { seededRandom } from '../../../common/random.js';
import { Admin, verdictOf, withKey } from '../../harness/admin.js';
import { Gateway } from '../../harness/gateway.js';
import { inParallel } from '../../harness/streams.js';
import { countCpu } from '../machine/cpu-time.js';
import type { Teardown } from '../machine/teardown.js';
import { spread, table } from '../report/markdown.js';
import { median } from '../statistics.js';

interface Setup {
  readonly keys: number;
  readonly requests: number;
  readonly engineUrl: string;
  readonly createDatabase: () => Promise<string>;
  readonly teardown: Teardown;
}

const fewKeys = 10;
const rounds = 7;
const secretOf = (i: number): string => `sk-llmgw-${String(i).padStart(43, '0')}`;

async function start({ engineUrl, createDatabase, teardown }: Setup, keys: number) {
  const config = { log_level: 'warn', envoy: { workers: 1 }, models: [{ name: 'm', endpoints: [{ url: engineUrl }] }] };
  const gateway = await Gateway.start(config, ['--no-restart', '--database', await createDatabase()]);
  teardown.add([gateway.command.pid], () => gateway.stop());
  const admin = new Admin(gateway.announced);
  const entries = Array.from({ length: keys }, (_, i) => ({ name: `k${i}`, sha256: hashApiKey(secretOf(i)) }));
  const teams = Array.from({ length: 10 }, (_, t) => ({
    name: `t${t}`,
    projects: [{ name: 'p', keys: entries.filter((_, i) => i % 10 === t) }],
  }));
  const { changes } = await admin.call('POST', '/apply', { orgs: [{ name: 'org', teams }] });
  const random = seededRandom(1);

  /** The picker's CPU for each request, sent with a key drawn from the first `inUse`. */
  const cpuMsPerRequest = async (requests: number, inUse = keys): Promise<number> => {
    const cpu = countCpu({ picker: gateway.pidOf('picker') });
    await inParallel({ count: requests, width: 8 }, async () => {
      const verdict = await verdictOf(gateway.chat({}, withKey(secretOf(Math.floor(random() * inUse)))));
      if (verdict !== 'served') throw new Error(`a request got ${verdict}`);
    });
    return (cpu().picker ?? NaN) / requests;
  };
  const scopesSent = async (): Promise<number> =>
    Number(
      /^llmgw_control_scopes_sent_total (\d+)/m.exec(
        await (await fetch(`${gateway.announced.admin}/metrics`)).text(),
      )?.[1],
    );
  const changeOne = async (rpm: number): Promise<{ ms: number; sent: number }> => {
    const [before, startMs] = [await scopesSent(), performance.now()];
    await admin.call('PATCH', `/keys/${changes.at(-1).id}`, { set: { rpm } });
    return { ms: performance.now() - startMs, sent: (await scopesSent()) - before };
  };
  return { cpuMsPerRequest, changeOne };
}

export async function compareKeyCounts(setup: Setup): Promise<string> {
  const sides = [await start(setup, fewKeys), await start(setup, setup.keys)];
  for (const side of sides) await side.cpuMsPerRequest(setup.requests);
  const [fewOfTen = [], manyOfTen = []] = await inTurns(sides, (side) => side.cpuMsPerRequest(setup.requests, fewKeys));
  const [few = [], many = []] = await inTurns(sides, (side) => side.cpuMsPerRequest(setup.requests));
  const changes = await inTurns(sides, (side, round) => side.changeOne(1e6 + round));
  const [fewMs = [], manyMs = []] = changes.map((side) => side.map(({ ms }) => ms));
  if (changes.flat().some(({ sent }) => sent !== 1))
    throw new Error('a change to one key sent the picker more than that key');

  const row = (label: string, a: number[], b: number[]): string[] => [
    label,
    spread(a),
    spread(b),
    spread(
      b.map((value, i) => value / (a[i] ?? NaN)),
      '×',
    ),
  ];
  return table([
    ['', `${fewKeys} keys`, `${setup.keys.toLocaleString('en')} keys`, 'Ratio'],
    row("The picker's CPU per request, with ten keys in use, ms", fewOfTen, manyOfTen),
    row('The same, with all keys in use, ms', few, many),
    row('Changing one key, until the picker has it, ms', fewMs, manyMs),
    ['Keys sent for that', ...changes.map((side) => `${median(side.map(({ sent }) => sent))}`), ''],
  ]);
}

/** Each side's results, from rounds in alternating order. */
async function inTurns<Side, Result>(
  sides: Side[],
  measure: (side: Side, round: number) => Promise<Result>,
): Promise<Result[][]> {
  const results = new Map(sides.map((side): [Side, Result[]] => [side, []]));
  for (let round = 0; round < rounds; round++) {
    for (const side of round % 2 === 0 ? sides : sides.toReversed())
      results.get(side)?.push(await measure(side, round));
  }
  return [...results.values()];
}
