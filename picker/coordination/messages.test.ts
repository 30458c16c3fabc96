import { expect, test } from 'vitest';
import { toRequester } from './messages.js';

const isAccepted = (address: string) =>
  toRequester.safeParse({
    kind: 'status',
    seed: 1,
    isAvailable: true,
    isInStep: true,
    upstreams: { [address]: 'engines' },
  }).success;

test.each(['127.0.0.1:80', '[::1]:8000'])('a peer may publish %s', (address) => {
  expect(isAccepted(address)).toBe(true);
});

test.each(['engine.test:80', '127.0.0.1', '127.0.0.1:65536', '::1:80', ''])(
  'a peer may not publish "%s", for which Envoy would reject the whole list',
  (address) => {
    expect(isAccepted(address)).toBe(false);
  },
);
