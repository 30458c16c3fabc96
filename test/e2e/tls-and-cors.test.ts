import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { largeBodyBytes } from '../../common/envoy-contract.js';
import { selfSigned } from '../harness/certificate.js';
import { Gateway } from '../harness/gateway.js';
import { forThisTest } from '../harness/lifetime.js';
import { json, ScriptedEngine, startStream, tokenEvent } from '../harness/scripted-engine.js';

async function start(config: object) {
  const engine = await forThisTest(ScriptedEngine.start());
  const models = [{ name: 'm', endpoints: [{ url: engine.url }] }];
  return { engine, gateway: await forThisTest(Gateway.start({ ...config, models })) };
}

test('a stream and a large body are served over TLS and HTTP/2, with mTLS between Envoy, the picker and control', async () => {
  const [forClients, ofEnvoy, ofPicker, ofControl] = Array.from({ length: 4 }, () => selfSigned());
  const { engine, gateway } = await start({
    gateway: { tls: forClients },
    envoy: { tls: { ...ofEnvoy, ca: ofPicker.cert } },
    picker: { tls: { ...ofPicker, ca: ofEnvoy.cert }, control_tls: { ...ofPicker, ca: ofControl.cert } },
    control: { tls: { ...ofControl, ca: ofPicker.cert } },
  });
  engine.script = (response) => startStream(response).end(`${tokenEvent}data: [DONE]\n\n`);

  expect(gateway.url).toMatch(/^https:/);
  const session = connect(gateway.url, { ca: readFileSync(forClients.cert) });
  onTestFinished(() => session.close());
  const headers = { ':method': 'POST', ':path': '/v1/completions', 'x-api-key': gateway.key };
  const post = (body: string) => text(session.request({ ...headers, 'content-length': body.length }).end(body));
  expect(await post('{"model":"m","stream":true}')).toBe(`${tokenEvent}data: [DONE]\n\n`);

  const large = JSON.stringify({ model: 'm', prompt: 'x'.repeat(3 * largeBodyBytes) });
  const before = await gateway.envoyStat('cluster.pickers-large.upstream_rq_total');
  engine.script = json(200, {});
  expect(await post(large)).toBe('{}');
  expect(engine.received.at(-1).body === large).toBe(true);
  expect(await gateway.envoyStat('cluster.pickers-large.upstream_rq_total')).toBe(before + 1);

  const picker = connect(`https://${gateway.logs({ msg: 'picker ready' })[0].listen}`, {
    ca: readFileSync(ofPicker.cert),
  });
  picker.on('error', () => {});
  const withoutCertificate = picker.request({ ':method': 'POST', ':path': '/grpc.health.v1.Health/Check' }).end();
  await expect(
    Promise.race([
      once(withoutCertificate, 'response'),
      once(withoutCertificate, 'close').then(() => Promise.reject(new Error('closed'))),
    ]),
  ).rejects.toThrow();
});

test('a browser on a listed origin may call the gateway and read its errors, and no other may', async () => {
  const origin = 'https://app.example';
  const { engine, gateway } = await start({ gateway: { cors: { allow_origins: [origin] } } });
  const preflight = (from: string) =>
    fetch(`${gateway.url}/v1/chat/completions`, {
      method: 'OPTIONS',
      headers: {
        origin: from,
        'access-control-request-method': 'POST',
        'access-control-request-headers': 'authorization',
      },
    });
  const allowed = ({ status, headers }: Response) => [status, headers.get('access-control-allow-origin')];

  expect(allowed(await preflight(origin))).toEqual([200, origin]);
  expect((await preflight(origin)).headers.get('access-control-allow-headers')).toContain('authorization');
  expect(allowed(await preflight('https://other.example'))[1]).toBeNull();
  expect(engine.received).toEqual([]);

  expect(allowed(await gateway.chat({}, { headers: { origin } }))).toEqual([200, origin]);
  expect(allowed(await gateway.chat({}, { headers: { origin, authorization: 'Bearer sk-wrong' } }))).toEqual([
    401,
    origin,
  ]);
  expect(allowed(await gateway.chat({}, { headers: { origin: 'https://other.example' } }))).toEqual([200, null]);
});
