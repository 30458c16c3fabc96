import { crc32 } from 'node:zlib';
import { blockEnds, type PrefixKey } from '../scheduling/prefix/blocks.js';

/**
 * Hashes the parts as one run of bytes. The JSON is hashed as it stands, since a client writes each turn of a conversation the
 * same way. A collision only sends a request to a cold replica, so a checksum is enough.
 */
export function prefixKeyOf(namespace: readonly Buffer[], parts: readonly Buffer[]): PrefixKey {
  const hashes: number[] = [];
  let hash = namespace.reduce((seed, bytes) => crc32(bytes, seed), 0);
  let offset = 0;
  for (const part of parts) {
    let at = 0;
    for (let end; (end = (blockEnds[hashes.length] ?? Infinity) - offset) <= part.length; at = end) {
      hash = crc32(part.subarray(at, end), hash);
      // As a signed integer, V8 does not box it.
      hashes.push(hash | 0);
    }
    if (at < part.length) hash = crc32(part.subarray(at), hash);
    offset += part.length;
  }
  return { hashes, bytes: offset };
}
