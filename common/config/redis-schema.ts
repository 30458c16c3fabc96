import { isTlsUrl, redisUrl } from './redis-url.js';
import * as is from './values.js';

const tls = is
  .mapping({ ca: is.text.optional(), cert: is.text.optional(), key: is.text.optional() })
  .refine(
    ({ cert, key }) => (cert === undefined) === (key === undefined),
    'must have both `cert` and `key`, or neither',
  );

/** Completes "`redis.tls` …". */
export const needsTlsUrl = 'has no effect on a URL without TLS; begin the URL with `rediss`, or remove this';

export const redis = is
  .section({
    url: redisUrl.optional(),
    tls: tls.optional(),
    timeout: is.duration('10ms', '3s').prefault('500ms'),
    on_outage: is.oneOf(['share', 'deny']).default('share'),
  })
  // Without a URL here, the picker checks the one that it is given.
  .refine(({ url, tls }) => !tls || url === undefined || isTlsUrl(url), { path: ['tls'], error: needsTlsUrl });
