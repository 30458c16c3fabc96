import { type Contender, model } from './contender.js';

/** No proxy: the client takes the engines in turn. Added latency is counted from this. */
export const direct: Contender = {
  name: 'direct',
  start: async ({ engineUrls }) => ({ target: { urls: engineUrls, model }, pids: {}, stop: async () => undefined }),
};
