// Loaded into every simulated engine. It writes down what the engine is asked, at once, so that the record survives a kill.
import { subscribe } from 'node:diagnostics_channel';
import { appendFileSync } from 'node:fs';
import { env } from 'node:process';

const replica = env.LLMGW_SHARD.split('/').at(-1);

function note(event, fields) {
  appendFileSync(env.LLMGW_CHAOS_JOURNAL, `${JSON.stringify({ event, replica, atMs: Date.now(), ...fields })}\n`);
}

note('started');

subscribe('http.server.request.start', ({ request: { headers }, response }) => {
  const fields = { requestId: headers['x-request-id'], tag: headers['user-agent'] };
  // Probes and scrapes do not come through Envoy, and have no id.
  if (!fields.requestId) return;
  note('received', fields);
  // Before the last write and not after it, by when the gateway could have admitted the next request.
  const end = response.end.bind(response);
  response.end = (...args) => (note('answered', fields), end(...args));
});
