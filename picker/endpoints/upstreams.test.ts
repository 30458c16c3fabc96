import { expect, test } from 'vitest';
import { engineCluster } from '../../common/envoy-contract.js';
import { upstreamsOf } from './upstreams.js';

test.each(['engine.test:80', 'localhost:80', ':80', '127.0.0.1', '127.0.0.1:0', '127.0.0.1:65536', '::1:80', ''])(
  '"%s" is left out, and costs the other addresses nothing',
  (bad) => {
    const claims = ['127.0.0.1:80', bad, '[::1]:8000'].map((address) => [address, engineCluster]);
    expect(Object.keys(upstreamsOf(claims))).toEqual(['127.0.0.1:80', '[::1]:8000']);
  },
);
