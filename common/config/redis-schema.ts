import { isTlsUrl, redisUrl } from './redis-url.js';
import * as is from './values.js';

const tls = is
  .mapping({
    ca: is.text.optional().describe("A PEM file of the authority that signed Redis's certificate."),
    cert: is.text.optional().describe("A PEM file of the picker's certificate, if Redis asks for one."),
    key: is.text.optional().describe('A PEM file of its private key.'),
  })
  .check(is.certWithKey);

/** Completes "`redis.tls` …". */
export const needsTlsUrl = 'has no effect on a URL without TLS; begin the URL with `rediss`, or remove this';

export const redis = is
  .section({
    url: redisUrl
      .optional()
      .describe(
        'One server, Sentinel or Cluster. `--redis` or `LLMGW_REDIS_URL` replaces it. Default: counts are kept in memory.',
      ),
    tls: tls.optional().describe('For a `rediss` URL.'),
    timeout: is.duration('10ms', '3s').prefault('500ms').describe('How long Redis may take to answer.'),
    on_outage: is
      .oneOf(['share', 'deny'])
      .default('share')
      .describe('While Redis is away, each picker allows its `share` of every limit, or will `deny` what has a limit.'),
  })
  // Without a URL here, the picker checks the one that it is given.
  .refine(({ url, tls }) => !tls || url === undefined || isTlsUrl(url), { path: ['tls'], error: needsTlsUrl });
