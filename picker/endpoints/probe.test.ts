import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { probe } from './probe.js';

const loading = JSON.stringify({ error: { message: 'Loading model', type: 'unavailable_error', code: 503 } });

test.each([
  [200, 'a 1', { kind: 'metrics', text: 'a 1' }],
  [501, 'Start it with `--metrics`', { kind: 'no-metrics', cause: 'status 501' }],
  [503, 'Too busy', { kind: 'no-metrics', cause: 'status 503' }],
  [503, loading, { kind: 'refused', cause: 'it is loading its model' }],
])('an answer of %i with %s', async (status, body, found) => {
  const server = createServer((_, response) => response.writeHead(status).end(body));
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  expect(await probe(`127.0.0.1:${(server.address() as AddressInfo).port}`, undefined)).toEqual(found);
});
