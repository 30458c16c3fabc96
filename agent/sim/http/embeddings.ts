import type { ServerResponse } from 'node:http';
import type { Simulator } from '../simulator.js';
import { hashBlocks } from '../text/block-hashes.js';
import { embed } from '../text/embedding.js';
import { Job } from './job.js';
import { sendJson } from './messages.js';
import { formatUsage, newId, unixSeconds } from './reply-format.js';
import type { Embedding } from './requests.js';

/** Serves embeddings. Each input takes a slot for the length of its prefill. */
export function serveEmbeddings(embedding: Embedding, response: ServerResponse, simulator: Simulator): void {
  const { model, blockSize } = simulator.settings;
  const { inputs, dimensions, encoding, priority, salt } = embedding;
  const usage = { promptTokens: 0, completionTokens: 0, cachedTokens: 0 };

  const job = new Job(simulator, response, () => {
    const data = inputs.map((input, index) => {
      const vector = embed(input, dimensions);
      const encoded = encoding === 'base64' ? Buffer.from(vector.buffer).toString('base64') : Array.from(vector);
      return { index, object: 'embedding', embedding: encoded };
    });
    const envelope = { id: newId('embd'), object: 'list', created: unixSeconds(), model };
    sendJson(response, 200, { ...envelope, data, usage: formatUsage(usage) });
  });

  function onFinish(cachedTokens: number): void {
    usage.cachedTokens += cachedTokens;
    simulator.finished.stop++;
  }

  for (const input of inputs) {
    usage.promptTokens += input.length;
    const blockHashes = hashBlocks(input, blockSize, salt);
    job.add({ blockHashes, promptTokens: input.length, outputTokens: 0, priority }, { onFinish });
  }
}
