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
  const reply = fetch(`${gateway.url}/v1/chat/completions`, init).catch(() => 'left');
  const writer = writable.getWriter();
  await writer.write(Buffer.from('{"model":"m","prompt":"'));
  await expect.poll(answers).toBe(before + 1);
  return { reply, writer };
}

/** Behind a request that holds the only slot until `release`. */
async function queue(name: string, signal?: AbortSignal) {
  engine.script = () => undefined;
  const holder = new AbortController();
  gateway.chat({}, { signal: holder.signal }).catch(() => {});
  await expect.poll(() => engine.received).toHaveLength(1);
  const reply = gateway.chat({}, { headers: as(name), signal }).catch(() => 'left');
  await expect.poll(() => gateway.metric('llmgw_admission_queue_depth')).toBe(1);
  return { reply, release: () => holder.abort() };
}

test('a client that leaves during its upload is logged by its key', async () => {
  const leaving = new AbortController();
  await beginUpload('uploading', leaving.signal);
  leaving.abort();
  await expect.poll(linesOf('uploading')).toMatchObject([{ ending: 'cancelled', key_id: expect.any(String) }]);
});

test('so is a body that Envoy finds too large', async () => {
  const { writer } = await beginUpload('oversized');
  writer.write(Buffer.alloc(70_000, 'x')).catch(() => {});
  await expect.poll(linesOf('oversized')).toMatchObject([{ status: 413, ending: 'refused' }]);
});

test('so is a client that gives up in the queue', async () => {
  const leaving = new AbortController();
  const { release } = await queue('impatient', leaving.signal);
  leaving.abort();
  await expect.poll(linesOf('impatient')).toMatchObject([{ status: 499, ending: 'cancelled' }]);
  release();
});
