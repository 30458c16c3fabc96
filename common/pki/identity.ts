// What a certificate says of its holder.
import { createHash, type KeyObject, type X509Certificate } from 'node:crypto';

/** A node's certificate has this organisational unit. Only the agents' port takes it, and that port takes no other. */
export const nodeUnit = 'llmgw-node';

export function isNodeCertificate(certificate: X509Certificate): boolean {
  return subjectValues(certificate, 'OU').includes(nodeUnit);
}

export function commonNameOf(certificate: X509Certificate): string {
  return subjectValues(certificate, 'CN').join(' ');
}

/** Node's own parse, in which a value cannot pose as another field. */
function subjectValues(certificate: X509Certificate, field: 'CN' | 'OU'): string[] {
  const subject = certificate.toLegacyObject().subject as Partial<Record<string, string | string[]>> | undefined;
  return [subject?.[field] ?? []].flat();
}

export function fingerprintOf(publicKey: KeyObject): string {
  return createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('base64url');
}
