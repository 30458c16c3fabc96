import { connect } from 'node:net';

/** Sends bytes that `fetch` would refuse or tidy up, and returns the reply. Envoy takes seconds more to close. */
export async function rawHttp(url: string, request: string, { untilClosed = false } = {}): Promise<string> {
  const { hostname, port } = new URL(url);
  const socket = connect(Number(port), hostname).setEncoding('latin1');
  socket.write(request);
  let reply = '';
  for await (const piece of socket) {
    reply += piece;
    if (!untilClosed && isWhole(reply)) break;
  }
  return reply;
}

/** One that states no length ends with its connection. */
function isWhole(reply: string): boolean {
  const [, head = '', body = ''] = /^(.*?)\r\n\r\n(.*)/s.exec(reply) ?? [];
  return body.length >= Number(/^content-length: (\d+)/im.exec(head)?.[1] ?? Infinity);
}
