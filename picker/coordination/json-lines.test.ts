import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { dial, maxLineLength, readInto, wireTo } from './json-lines.js';

async function connected(reader: string) {
  const listener = createServer().listen(0, '127.0.0.1');
  onTestFinished(() => void listener.close());
  await once(listener, 'listening');
  const dialled = dial({ host: '127.0.0.1', port: listener.address().port }, '', undefined).on(
    'error',
    () => undefined,
  );
  onTestFinished(() => void dialled.destroy());
  const [accepted] = await once(listener, 'connection');
  accepted.setNoDelay().on('error', () => undefined);
  const [socket, writer] = reader === 'dialled' ? [dialled, accepted] : [accepted, dialled];
  const [received, closed] = [[], vi.fn()];
  const receive = (messages) => received.push(...messages);
  return {
    writer,
    socket,
    received,
    closed,
    ended: readInto({ receive, closed }, socket, z.object({ text: z.string() })),
  };
}

describe.each(['dialled', 'accepted'])('on a socket that was %s', (reader) => {
  test('messages arrive whole and in order, whatever their text and size', async () => {
    const { writer, received, closed, ended } = await connected(reader);
    const messages = ['a\nb\r\n', '€'.repeat(1e6), ''].map((text) => ({ text }));
    const wire = wireTo(writer);
    for (const message of messages) wire.send(message);
    await expect.poll(() => received).toEqual(messages);
    wire.close();
    expect([await ended, closed.mock.calls.length]).toEqual([undefined, 1]);
  });

  test('a line may be cut anywhere, even within a character', async () => {
    const { writer, socket, received } = await connected(reader);
    for (const [i, byte] of Buffer.from('{"text":"€"}\n{"text":"b"}\n').entries()) {
      writer.write(Buffer.of(byte));
      await vi.waitUntil(() => socket.bytesRead > i, { interval: 1, timeout: 10_000 });
    }
    expect(received).toEqual([{ text: '€' }, { text: 'b' }]);
  });

  test.each([
    { what: 'is not JSON', text: '{,\n', cause: /JSON/ },
    { what: 'has another shape', text: '{"text":1}\n', cause: /expected string/ },
    { what: 'never ends', text: '{'.repeat(maxLineLength + 1), cause: /is over \d+ characters/ },
  ])('a line that $what closes the connection', async ({ text, cause }) => {
    const { writer, socket, closed, ended } = await connected(reader);
    writer.write(text);
    await expect(ended).rejects.toThrow(cause);
    expect([socket.destroyed, closed.mock.calls.length]).toEqual([true, 1]);
  });
});
