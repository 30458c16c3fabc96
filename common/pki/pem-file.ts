import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';

/** In seconds since 1970. */
export function endOf({ validTo }: X509Certificate): number {
  return Date.parse(validTo) / 1000;
}

/** The certificate with which a file stops working: of a chain the first to end, and of a bundle of authorities the last. */
export function decisiveIn(file: string, role: 'cert' | 'ca'): X509Certificate | undefined {
  const pems = readFileSync(file, 'utf8').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  const byEnd = pems.map((pem) => new X509Certificate(pem)).sort((a, b) => endOf(a) - endOf(b));
  return byEnd.at(role === 'cert' ? 0 : -1);
}
