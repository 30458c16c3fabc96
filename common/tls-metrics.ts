import type { Registry } from 'prom-client';
import { type Sample, sampleOnScrape } from './metrics.js';
import { decisiveIn, endOf } from './pki/pem-file.js';

/** By their keys in the config. */
type TlsFiles = Readonly<Record<string, { readonly ca?: string; readonly cert?: string } | undefined>>;

interface InUse {
  /** The service reads these again when they are replaced. */
  readonly followed: () => TlsFiles;
  /** It keeps these as they were at its start, so a new file on disk must not look like a renewal. */
  readonly readOnce?: TlsFiles;
}

export function registerTlsMetrics(registry: Registry, { followed, readOnce = {} }: InUse): void {
  const fixed = expiriesOf(readOnce);
  sampleOnScrape(registry)(
    'llmgw_tls_expiry_timestamp_seconds',
    ['setting'],
    'When a certificate that this process uses ends, by its key in the config, such as `picker.tls.cert`. ' +
      'A chain ends with its first certificate to end, and a bundle of authorities with its last. It is 0 for a file that cannot be read.',
    () => [...fixed, ...expiriesOf(followed())],
  );
}

function expiriesOf(files: TlsFiles): Sample[] {
  return Object.entries(files).flatMap(([setting, paths = {}]) =>
    (['ca', 'cert'] as const).flatMap((role): Sample[] => {
      const file = paths[role];
      return file === undefined ? [] : [[[`${setting}.${role}`], expiryOf(file, role)]];
    }),
  );
}

function expiryOf(file: string, role: 'ca' | 'cert'): number {
  try {
    const certificate = decisiveIn(file, role);
    return certificate ? endOf(certificate) : 0;
  } catch {
    return 0;
  }
}
