import { pino } from 'pino';
import { expect, test } from 'vitest';
import { parseConfig } from '../../common/config/load.js';
import { VirtualClock } from '../../common/virtual-clock.js';
import { comparedSettings, Comparison } from './comparison.js';

const model = (url = 'http://127.0.0.1:1') => ({ name: 'm', endpoints: [{ url }] });
const configOf = (fields = {}) => parseConfig('config', JSON.stringify({ models: [model()], ...fields })).config;

/** Two pickers, of which the test changes the second. */
function start() {
  const [clock, lines] = [new VirtualClock(), []];
  const pickers = [0, 1].map(() => ({ config: configOf(), mark: 'a', setup: undefined, told: {} }));
  const comparisons = pickers.map((own, i) => {
    const other = pickers[1 - i];
    const team = {
      peerCount: 1,
      describe: (setup) => (own.setup = { ...setup, ...own.told }),
      get setups() {
        return new Map(other.setup ? [[1 - i, other.setup]] : []);
      },
    };
    const log = pino({ enabled: i === 0 }, { write: (line) => lines.push(JSON.parse(line)) });
    return new Comparison({ team, config: () => own.config, redisMark: () => Promise.resolve(own.mark), clock, log });
  });
  for (const one of comparisons) one.start();
  const differingAfter = async (seconds: number) => {
    for (let i = 0; i < seconds; i++) await (clock.advance(1000), new Promise(setImmediate));
    return comparedSettings.filter((setting) => comparisons[0].peersDifferingIn(setting) > 0);
  };
  return { second: pickers[1], differingAfter, lines };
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
  ['another release', { config: configOf({ auth: 'none' }), told: { release: '0.0.0' } }],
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
