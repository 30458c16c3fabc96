import { fromBinary, toJson } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ProcessingResponseSchema } from '../../proto/gen/envoy/service/ext_proc/v3/external_processor_pb.js';
import { answer, changed, clearRouteCache, reply, waitLonger, withMetadata } from './replies.js';

const read = (bytes: Buffer) => toJson(ProcessingResponseSchema, fromBinary(ProcessingResponseSchema, bytes));
const base64 = (value: string | Buffer) => Buffer.from(value).toString('base64');
const setting = (key: string, value: string) => ({
  header: { key, rawValue: base64(value) },
  appendAction: 'OVERWRITE_IF_EXISTS_OR_ADD',
});

test('the library reads back what was written, in any script and where a length takes one more byte', () => {
  const text = fc.string({ unit: 'grapheme', minLength: 1, maxLength: 200 }).map((one) => `x${one}`);
  const length = fc.tuple(fc.constantFrom(2 ** 7, 2 ** 14), fc.integer({ min: -2, max: 1 }));
  const property = fc.property(text, text, length, fc.boolean(), (name, value, [step, offset], flag) => {
    const body = Buffer.alloc(step + offset, name);
    const metadata = { [name]: { text: value, flag } };
    const changes = changed({ set: { [name]: value }, remove: [value], body: [body.subarray(0, 9), body.subarray(9)] });
    expect(read(reply('requestBody', [...changes, clearRouteCache], withMetadata(metadata)))).toEqual({
      requestBody: {
        response: {
          headerMutation: {
            setHeaders: [setting('content-length', `${body.length}`), setting(name, value)],
            removeHeaders: [value],
          },
          bodyMutation: { body: base64(body) },
          clearRouteCache: true,
        },
      },
      dynamicMetadata: metadata,
    });
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test("the picker's own answer has its status, body and note, and no key that is absent", () => {
  const bytes = answer({ kind: 'answer', status: 429, json: { a: 'é' }, reason: 'busy' }, { a: 'b', c: undefined });
  expect(read(bytes)).toEqual({
    immediateResponse: {
      status: { code: 'TooManyRequests' },
      headers: { setHeaders: [setting('content-type', 'application/json')] },
      body: base64('{"a":"é"}'),
      details: 'llmgw.busy',
    },
    dynamicMetadata: { a: 'b' },
  });
});

test('a wait is rounded up to the second', () => {
  expect(read(waitLonger(300_001))).toEqual({ overrideMessageTimeout: '301s' });
});
