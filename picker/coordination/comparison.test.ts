import { pino } from 'pino';
import { expect, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { VirtualTeam } from '../../test/harness/virtual-team.js';
import { comparedSettings, Comparison } from './comparison.js';

const model = (url = 'http://127.0.0.1:1', endpoint = {}, env = {}) => ({
  name: 'm',
  endpoints: [{ url, ...endpoint }],
  profiles: [{ name: 'p', engine: 'sim', env }],
});
const configOf = (fields = {}) => parseConfig('config', JSON.stringify({ models: [model()], ...fields })).config;

/** Two pickers, of which the test changes the second. */
function start() {
  const [team, lines] = [new VirtualTeam([{}]), []];
  const { clock } = team;
  const pickers = [0, 1].map(() => ({ config: configOf(), mark: 'a', team: team.start().team }));
  const comparisons = pickers.map((own, i) => {
    own.team.join();
    const log = pino({ enabled: i === 0 }, { write: (line) => lines.push(JSON.parse(line)) });
    return new Comparison({ team: own.team, config: () => own.config, redisMark: async () => own.mark, clock, log });
  });
  for (const one of comparisons) one.start();
  const differingAfter = async (seconds: number) => {
    for (let i = 0; i < seconds; i++) await (clock.advance(1000), new Promise(setImmediate));
    return comparedSettings.filter((setting) => comparisons[0].peersDifferingIn(setting) > 0);
  };
  return { first: pickers[0], second: pickers[1], differingAfter, lines };
}

test.for([
  ['auth', { config: configOf({ auth: 'none' }) }],
  ['keys', { config: configOf({ keys: [{ name: 'k', sha256: 'a'.repeat(64) }] }) }],
  ['models', { config: configOf({ models: [model('http://127.0.0.1:2')] }) }],
  ['router', { config: configOf({ router: { admission: { queue_capacity: 7 } } }) }],
  ['picker.control', { config: configOf({ picker: { control: '127.0.0.1:3' } }) }],
  ['redis.url', { mark: 'b' }],
] as const)('a lasting difference in %s is logged once, and counted until it is mended', async ([setting, change]) => {
  const { second, differingAfter, lines } = start();
  Object.assign(second, change);
  expect([await differingAfter(60), lines]).toMatchObject([[setting], [{ setting }]]);
  Object.assign(second, { config: configOf(), mark: 'a' });
  expect(await differingAfter(10)).toEqual([]);
});

test.for([
  ['its own addresses', { config: configOf({ picker: { listen: '127.0.0.1:4' }, log_level: 'warn' }) }],
  ['a Redis that does not answer it', { mark: undefined }],
  ['its own key for an engine', { config: configOf({ models: [model(undefined, { api_key: 'secret' })] }) }],
  ["a variable of control's", { config: configOf({ models: [model(undefined, {}, { TOKEN: 'secret' })] }) }],
] as const)('a peer with %s does not differ', async ([, change]) => {
  const { second, differingAfter, lines } = start();
  Object.assign(second, change);
  expect([await differingAfter(60), lines]).toEqual([[], []]);
});

test('a difference that ends within ten seconds is not logged', async () => {
  const { second, differingAfter, lines } = start();
  second.mark = 'b';
  await differingAfter(10);
  second.mark = 'a';
  expect([await differingAfter(60), lines]).toEqual([[], []]);
});

test('a peer of another release is not compared', async () => {
  const { second, differingAfter } = start();
  const describe = second.team.describe.bind(second.team);
  second.team.describe = (setup) => describe({ ...setup, release: '0.0.0' });
  second.config = configOf({ auth: 'none' });
  expect(await differingAfter(60)).toEqual([]);
});

test('a picker whose only peer stands aside still tells it of a new config', async () => {
  const { first, second, differingAfter } = start();
  await differingAfter(10);
  first.team.leave();
  for (const picker of [first, second]) picker.config = configOf({ auth: 'none' });
  expect(await differingAfter(60)).toEqual([]);
});
