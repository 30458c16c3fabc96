import type { Member } from './json-scan.js';

/** For each key, its new value as JSON, or null to remove it. */
export type Edits = ReadonlyMap<string, Buffer | string | null>;

/**
 * Rebuilds a scanned object with the edits made. Other members keep their bytes, so nothing that parsing would round,
 * reorder or re-escape can change. New keys go last.
 */
export function splice(bytes: Buffer, members: readonly Member[], edits: Edits): Buffer {
  return Buffer.concat(splicedPieces(bytes, members, edits));
}

/** What is kept is not copied. */
export function splicedPieces(bytes: Buffer, members: readonly Member[], edits: Edits): Buffer[] {
  const kept = members.flatMap((member) => {
    const edit = edits.get(member.key);
    if (edit === undefined) return [[bytes.subarray(member.start, member.end)]];
    return edit === null ? [] : [[bytes.subarray(member.start, member.valueStart), edit]];
  });
  const added = [...edits].flatMap(([key, value]) =>
    value === null || members.some((member) => member.key === key) ? [] : [[`${JSON.stringify(key)}:`, value]],
  );
  const pieces = ['{', ...[...kept, ...added].flatMap((member, i) => (i === 0 ? member : [',', ...member])), '}'];
  return pieces.map((piece) => (typeof piece === 'string' ? Buffer.from(piece) : piece));
}
