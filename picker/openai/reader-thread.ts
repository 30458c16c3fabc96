// The other side of reader.ts.
import { parentPort } from 'node:worker_threads';
import { asBuffer } from '../../common/bytes.js';
import type { Job, Reading } from './reader.js';
import { readRequest } from './request.js';

parentPort?.on('message', ([api, bytes, ...settings]: Job) => {
  // It arrives as a plain array of bytes.
  const body = asBuffer(bytes);
  const reading: Reading = { body, request: readRequest(api, body, ...settings) };
  parentPort?.postMessage(reading, [body.buffer as ArrayBuffer]);
});
