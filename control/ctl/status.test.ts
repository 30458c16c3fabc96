import { expect, test } from 'vitest';
import { diagnoseCluster } from './diagnosis.js';
import { readStatus } from './status.js';

test('the status of a leader from before there were standbys and store ids can be diagnosed', async () => {
  const older = { release: '1.0', pickers: [{ id: 'p', release: '1.0' }], missing_pickers: [] };
  const status = await readStatus({ call: () => Promise.resolve(older) });
  expect(diagnoseCluster(status, { frozen: null, nodes: [], models: [] })).toMatchObject([{ result: 'ok' }]);
});
