import { expect, test } from 'vitest';
import { Admin } from '../harness/admin.js';
import { forThisTest } from '../harness/lifetime.js';
import { ScriptedEngine, succeeds } from '../harness/scripted-engine.js';
import { sendSignal } from '../harness/signal.js';
import { startEnvoy, Stores, Trio } from '../harness/trio.js';

test(
  'a client that leaves as its decision travels to Envoy pays nothing, though Envoy reports it to another picker',
  { timeout: 180_000 },
  async () => {
    const [stores, engine] = await Promise.all([forThisTest(Stores.start()), forThisTest(ScriptedEngine.start())]);
    // Its one slot is then known only from the leases.
    engine.metrics = undefined;
    const config = {
      // One worker gives requests to each picker in turn, and its whole log to one.
      envoy: { workers: 1 },
      router: { admission: { target_waiting_per_replica: 0.5 } },
      models: [{ name: 'm', endpoints: [{ url: engine.url, max_concurrency: 1 }] }],
    };
    const trio = await forThisTest(Trio.start(stores, config));
    const { gateway } = trio;
    const admin = new Admin(gateway.announced);
    const otherEnvoy = await startEnvoy(gateway.folder.path, { pickers: [trio.pickers[0].listen] });
    trio.envoys.push(otherEnvoy.command);
    const body = { model: 'm', messages: [{ role: 'user', content: 'x'.repeat(2000) }], max_tokens: 1000 };
    const other = await admin.createKey({});
    const decisions = () => trio.total('llmgw_admission_wait_seconds_count');

    /** Returns what frees the slot. */
    async function fillSlot() {
      let finish;
      engine.script = (...given) => (finish = () => succeeds(...given));
      const init = { method: 'POST', body: JSON.stringify(body), ...other.sending };
      const reply = fetch(`${otherEnvoy.url}/v1/chat/completions`, init);
      await expect.poll(() => finish).toBeDefined();
      engine.reset();
      return async () => {
        finish();
        await (await reply).text();
      };
    }

    async function leaveUnseen() {
      const [key, freeSlot] = [await admin.createKey({ tpm: 1_000_000 }), await fillSlot()];
      const [leaving, before] = [new AbortController(), await decisions()];
      const sent = gateway.chat(body, { ...key.sending, signal: leaving.signal }).catch(() => 'left');
      await expect.poll(() => trio.total('llmgw_admission_queue_depth')).toBe(1);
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
      await expect.poll(() => trio.total('llmgw_endpoint_inflight')).toBe(0);
      return { key, line: lines()[0] };
    }

    // Once it resumes, Envoy finds that the client has left before it reads the decision, unless it froze with a ping's answer unread.
    const isReportedElsewhere = ({ line }) => line.attempts === 0 && line.model === undefined;
    let request = await leaveUnseen();
    for (let tries = 1; tries < 12 && !isReportedElsewhere(request); tries++) request = await leaveUnseen();
    expect(isReportedElsewhere(request)).toBe(true);

    const { key, line } = request;
    await expect
      .poll(() => admin.json('request', line.request_id))
      .toMatchObject({ ending: 'cancelled', status: 499, prompt_tokens: 0 });
    await expect
      .poll(async () => (await (await gateway.get('/me', key.sending)).json()).levels[0])
      .toMatchObject({ tpm: { used: 0 } });
    expect(gateway.logs({ request_id: line.request_id })).toHaveLength(2);
    expect(gateway.logs({ request_id: line.request_id, msg: 'dispatch abandoned' })).toMatchObject([
      { model: 'm', key_id: key.id },
    ]);
  },
);
