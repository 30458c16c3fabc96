const withProfile = (profile: object) => ({ profiles: { chat: profile } });
const noIndex = { prefix: { approx_tree: { enabled: false } } };

/** The `router` settings of each policy. Only session affinity is given session ids. */
export const policies = {
  'round-robin': { default_profile: 'debug' },
  'least-loaded': { ...noIndex, ...withProfile({ scorers: { inflight: 1 } }) },
  'session affinity': { ...noIndex, ...withProfile({ scorers: { inflight: 1 } }) },
  'weighted blend': withProfile({ scorers: { prefix: 3, queue: 1, kv: 1, inflight: 1 } }),
  'block cost': withProfile({ scorers: { 'block-cost': 100 } }),
  'stay warm (default)': {},
};

export type PolicyName = keyof typeof policies;
