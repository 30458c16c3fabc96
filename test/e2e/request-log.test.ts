// Requests that end before a decision. Envoy reports them with no more than the picker said at their headers.
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { hashApiKey } from '../../common/api-key.js';
import { Gateway } from '../harness/gateway.js';
import { ScriptedEngine } from '../harness/scripted-engine.js';

let engine: ScriptedEngine;
let gateway: Gateway;
const names = ['uploading', 'oversized', 'impatient'];

beforeAll(async () => {
  engine = await ScriptedEngine.start();
  gateway = await Gateway.start({
    gateway: { max_body_size: '64KiB' },
    keys: names.map((name) => ({ name, sha256: hashApiKey(`sk-${name}`) })),
    router: { admission: { target_waiting_per_replica: 0.5, starvation_limit: '1h' } },
    models: [{ name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1 }] }],
  });
});
afterAll(() => Promise.all([gateway.stop(), engine.stop()]));
beforeEach(() => engine.reset());

const as = (name: string) => ({ authorization: `Bearer sk-${name}` });
const linesOf = (key: string) => () => gateway.logs({ msg: 'request', key });

/** Resolves once Envoy has the picker's answer to the headers. */
async function beginUpload(name: string, signal?: AbortSignal) {
  const answers = () => gateway.envoyStat('http.gateway.ext_proc.stream_msgs_received');
  const [before, { readable, writable }] = [await answers(), new TransformStream()];
  const init = { method: 'POST', headers: as(name), body: readable, duplex: 'half', signal };
  fetch(`${gateway.url}/v1/chat/completions`, init).catch(() => {});
  const writer = writable.getWriter();
  await writer.write(Buffer.from('{"model":"m","prompt":"'));
  await expect.poll(answers).toBe(before + 1);
  return writer;
}

test('a client that leaves during its upload is logged by its key', async () => {
  const leaving = new AbortController();
  await beginUpload('uploading', leaving.signal);
  leaving.abort();
  await expect.poll(linesOf('uploading')).toMatchObject([{ ending: 'cancelled', key_id: expect.any(String) }]);
});

test('a body that Envoy finds too large is logged by its key', async () => {
  const writer = await beginUpload('oversized');
  writer.write(Buffer.alloc(70_000, 'x')).catch(() => {});
  await expect.poll(linesOf('oversized')).toMatchObject([{ status: 413, ending: 'refused' }]);
});

test('a client that gives up in the queue is logged by its key', async () => {
  const [holder, leaving] = [new AbortController(), new AbortController()];
  engine.script = () => undefined;
  gateway.chat({}, { signal: holder.signal }).catch(() => {});
  await expect.poll(() => engine.received).toHaveLength(1);
  gateway.chat({}, { headers: as('impatient'), signal: leaving.signal }).catch(() => {});
  await expect.poll(() => gateway.metric('llmgw_admission_queue_depth')).toBe(1);
  leaving.abort();
  await expect.poll(linesOf('impatient')).toMatchObject([{ status: 499, ending: 'cancelled' }]);
  holder.abort();
});
