import { connect } from 'node:net';
import { text } from 'node:stream/consumers';

/** Sends bytes that `fetch` would refuse or tidy up, and returns all that comes back before the connection closes. */
export function rawHttp(url: string, request: string): Promise<string> {
  const { hostname, port } = new URL(url);
  const socket = connect(Number(port), hostname);
  socket.write(request);
  return text(socket);
}
