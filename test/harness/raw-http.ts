import { connect } from 'node:net';

/** Sends bytes that `fetch` would refuse or tidy up, and returns the reply. It does not wait the seconds that Envoy takes to close. */
export async function rawHttp(url: string, request: string): Promise<string> {
  const { hostname, port } = new URL(url);
  const socket = connect(Number(port), hostname).setEncoding('latin1');
  socket.write(request);
  let reply = '';
  for await (const piece of socket) if (isWhole((reply += piece))) break;
  return reply;
}

/** One that states no length ends with its connection. */
function isWhole(reply: string): boolean {
  const [, head = '', body = ''] = /^(.*?)\r\n\r\n(.*)/s.exec(reply) ?? [];
  return body.length >= Number(/^content-length: (\d+)/im.exec(head)?.[1] ?? Infinity);
}
