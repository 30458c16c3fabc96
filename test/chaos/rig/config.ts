import type { Journal } from './journal.js';

/** `busy` takes the load. `held` has the streams that stay open from before a fault until after it. */
export const replicaCounts = { busy: 2, held: 1 };

/** What all parts share. Timers are shorter than the defaults, but long enough that a starved process does not pass for a dead one. */
export function sharedConfig(journal: Journal) {
  const model = (name: keyof typeof replicaCounts, profile: object) => ({
    name,
    scaling: { min: replicaCounts[name] },
    // Only prompts cost, so that an estimate costs the same as the true record, and a budget is a number of requests.
    price: { input_per_million: 1e6, output_per_million: 0 },
    profiles: [
      { name: 'p', engine: 'sim', gpu_class: 'h100-80g', args: ['--token-ms', '40'], env: journal.env, ...profile },
    ],
  });
  return {
    models: [
      // Fewer slots than the clients can fill, so that faults also find requests in the queue.
      model('busy', { max_concurrency: 4, stall_timeout: '15s' }),
      model('held', { max_concurrency: 32, stall_timeout: '20m' }),
    ],
    fleet: {
      heartbeat: '1s',
      node_lost_after: '12s',
      min_ready: '300ms',
      backoff: '100ms',
      max_backoff: '1s',
    },
    router: { cooldown_seconds: 2, scrape_interval: '1s', breaker: { open_for: '1s', max_open_for: '2s' } },
    gateway: { timeouts: { first_token: '20m', token_idle: '20m', drain: '5s' } },
    control: { lease: '6s' },
    redis: { timeout: '3s' },
  };
}
