// A client leaves while its decision travels to Envoy, and Envoy reports that to another picker than the one that has its bill.
import { connect } from 'node:net';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Admin, levelsOf } from '../harness/admin.js';
import { ScriptedEngine, succeeds } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { inParallel } from '../harness/streams.js';
import { Stores, Trio } from '../harness/trio.js';

const body = { model: 'm', messages: [{ role: 'user', content: 'x'.repeat(2000) }], max_tokens: 1000 };
const tries = 30;
let stores: Stores, trio: Trio, admin: Admin, urls: string[];
let engine: ScriptedEngine, prefill: ScriptedEngine, decode: ScriptedEngine;

beforeAll(async () => {
  [stores, [engine, prefill, decode]] = await Promise.all([
    Stores.start(),
    inParallel({ count: 3 }, () => ScriptedEngine.start()),
  ]);
  // Its one slot is then known only from the leases.
  engine.metrics = undefined;
  const pair = Object.entries({ prefill, decode }).map(([role, { url }]) => ({
    role,
    url,
    engine: 'vllm',
    fabric: 'a',
  }));
  trio = await Trio.start(stores, {
    // One worker gives requests to each picker in turn, and its whole log to one.
    envoy: { workers: 1 },
    router: { admission: { target_waiting_per_replica: 0.5 } },
    models: [
      { name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1 }] },
      { name: 'pair', disaggregation: { min_prompt_tokens: 200 }, endpoints: pair },
    ],
  });
  [admin, urls] = [new Admin(trio.gateway.announced), await trio.addEnvoys()];
}, 180_000);
afterAll(async () => {
  await trio?.stop();
  await Promise.all([stores, engine, prefill, decode].map((part) => part.stop()));
});

async function chat(picker: number, fields: object = {}, signal?: AbortSignal) {
  const init = { method: 'POST', body: JSON.stringify({ ...body, ...fields }), signal };
  return fetch(`${urls[picker]}/v1/chat/completions`, { ...init, ...(await admin.createKey()).sending });
}

/** Returns what frees it. */
async function fillSlot(picker: number) {
  let finish;
  engine.script = (...given) => (finish = () => succeeds(...given));
  const reply = chat(picker);
  await expect.poll(() => finish).toBeDefined();
  engine.reset();
  return async () => {
    finish();
    await (await reply).text();
  };
}

/** Queues a request, and has its client leave and its decision made while Envoy is frozen. */
async function leaveUnseen(onQueued?: (picker: number, coordinator: number) => Promise<void>) {
  const { gateway } = trio;
  const coordinator = await trio.coordinator();
  await expect.poll(() => trio.total('llmgw_open_requests')).toBe(0);
  const [key, freeSlot] = [await admin.createKey({ tpm: 1_000_000 }), await fillSlot(coordinator)];
  const leaving = new AbortController();
  const sent = gateway.chat(body, { ...key.sending, signal: leaving.signal }).catch(() => 'left');
  await expect.poll(() => trio.total('llmgw_admission_queue_depth')).toBe(1);
  const picker = (await trio.each('llmgw_open_requests')).findIndex((open, i) => open > (i === coordinator ? 1 : 0));
  const decisions = () => trio.metricOf(picker, 'llmgw_admission_wait_seconds_count');
  const before = await decisions();
  await onQueued?.(picker, coordinator);

  sendSignal(gateway.pidOf('envoy'), 'SIGSTOP');
  try {
    leaving.abort();
    expect(await sent).toBe('left');
    await freeSlot();
    await expect.poll(decisions).toBe(before + 1);
  } finally {
    process.kill(gateway.pidOf('envoy'), 'SIGCONT');
  }
  const lines = () => gateway.logs({ msg: 'request', key_id: key.id });
  await expect.poll(lines).toHaveLength(1);
  // Once it resumes, Envoy finds that the client has left before it reads the decision, unless it froze with a ping's answer unread.
  return { key, id: lines()[0].request_id, isReportedElsewhere: lines()[0].model === undefined };
}

const tpmUsedBy = async (key) => (await levelsOf(trio.gateway, key))[0].tpm.used;

async function expectNothingCharged({ key, id }) {
  const { gateway } = trio;
  await expect
    .poll(() => admin.json('request', id))
    .toMatchObject({ ending: 'cancelled', status: 499, prompt_tokens: 0 });
  await expect.poll(() => tpmUsedBy(key)).toBe(0);
  expect(gateway.logs({ request_id: id })).toHaveLength(2);
  expect(gateway.logs({ request_id: id, msg: 'dispatch abandoned' })).toMatchObject([{ model: 'm', key_id: key.id }]);
}

test('the client pays nothing', { timeout: 180_000 }, async () => {
  let request;
  for (let i = 0; i < tries && !request?.isReportedElsewhere; i++) request = await leaveUnseen();
  expect(request.isReportedElsewhere).toBe(true);
  await expectNothingCharged(request);
});

test('nor if its request was the last that a stopping picker held', { timeout: 180_000 }, async () => {
  const finishing = () =>
    trio.gateway.logs({ msg: 'finishing the requests in progress; signal again to stop at once' });
  // Best of five. A stall may outlast the picker's wait, and without that wait a report is now and then in time.
  const [inTime, late] = [[], []];
  for (let i = 0; i < tries && inTime.length < 3 && late.length < 3; i++) {
    let restarted;
    const request = await leaveUnseen(async (picker, coordinator) => {
      if (picker === coordinator) return;
      const before = finishing().length;
      restarted = trio.restart(picker, 'SIGTERM');
      await expect.poll(finishing).toHaveLength(before + 1);
    });
    await restarted;
    if (restarted && request.isReportedElsewhere) ((await tpmUsedBy(request.key)) === 0 ? inTime : late).push(request);
  }
  expect(inTime).toHaveLength(3);
  for (const request of inTime) await expectNothingCharged(request);
});

test('a picker that hears of the end from a peer before it does from Envoy takes the request no further', async () => {
  await trio.whole();
  let hasStopped = false;
  prefill.script = (response) => response.on('close', () => (hasStopped = true));
  const leaving = new AbortController();
  onTestFinished(() => leaving.abort());
  chat(0, { model: 'pair' }, leaving.signal).catch(() => undefined);
  await expect.poll(() => prefill.received).toHaveLength(1);

  const requestId = prefill.received[0].headers['x-request-id'];
  const end = { requestId, status: 499, ending: 'cancelled', details: '', durationMs: 1 };
  const [host, port] = trio.pickers[0].listen.split(':');
  const peer = connect(Number(port), host).on('error', () => undefined);
  onTestFinished(() => void peer.destroy());
  peer.write(`${JSON.stringify({ kind: 'unanswered', end })}\n`);
  await expect.poll(() => hasStopped).toBe(true);
  await expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0);
});
