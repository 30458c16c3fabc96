import { hash, randomInt } from 'node:crypto';

const alphabet = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';

/** 43 base-62 digits hold 256 bits. */
export function generateApiKey(): string {
  return `sk-llmgw-${Array.from({ length: 43 }, () => alphabet.charAt(randomInt(alphabet.length))).join('')}`;
}

/** A fast hash is enough: a random key has no dictionary to search, and every request pays for this call. */
export function hashApiKey(key: string): string {
  return hash('sha256', key, 'hex');
}

export function bearerToken(authorization: string | undefined): string | undefined {
  return /^bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
}
