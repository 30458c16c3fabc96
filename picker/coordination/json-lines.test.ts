import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { dial, maxLineLength, readInto, wireTo } from './json-lines.js';

async function connected() {
  const listener = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void listener.close());
  await once(listener, 'listening');
  const caller = dial({ host: '127.0.0.1', port: listener.address().port }, '', undefined).on('error', () => undefined);
  onTestFinished(() => void caller.destroy());
  const [socket] = await once(listener, 'connection');
  const [received, closed] = [[], vi.fn()];
  const receive = (messages) => received.push(...messages);
  return {
    caller,
    socket,
    received,
    closed,
    ended: readInto({ receive, closed }, socket, z.object({ text: z.string() })),
  };
}

test('messages arrive whole and in order, whatever their text and size', async () => {
  const { caller, received, closed, ended } = await connected();
  const messages = ['a\nb\r\n', '€'.repeat(1e6), ''].map((text) => ({ text }));
  const wire = wireTo(caller);
  for (const message of messages) wire.send(message);
  await expect.poll(() => received).toEqual(messages);
  wire.close();
  expect([await ended, closed.mock.calls.length]).toEqual([undefined, 1]);
});

test('a line may be cut anywhere, even within a character', async () => {
  const { caller, socket, received } = await connected();
  for (const [i, byte] of Buffer.from('{"text":"€"}\n{"text":"b"}\n').entries()) {
    caller.write(Buffer.of(byte));
    await vi.waitUntil(() => socket.bytesRead > i, { interval: 1, timeout: 10_000 });
  }
  expect(received).toEqual([{ text: '€' }, { text: 'b' }]);
});

test.each([
  { what: 'is not JSON', text: '{,\n', cause: /JSON/ },
  { what: 'has another shape', text: '{"text":1}\n', cause: /expected string/ },
  { what: 'never ends', text: '{'.repeat(maxLineLength + 1), cause: /is over \d+ characters/ },
])('a line that $what closes the connection', async ({ text, cause }) => {
  const { caller, socket, closed, ended } = await connected();
  caller.write(text);
  await expect(ended).rejects.toThrow(cause);
  expect([socket.destroyed, closed.mock.calls.length]).toEqual([true, 1]);
});
