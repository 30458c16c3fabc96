const units = ['B', 'kB', 'MB', 'GB', 'TB'];

/** For people: `512 B`, `90.9 MB`, `141 GB`. */
export function formatBytes(bytes: number): string {
  const rounded = Number(Math.round(bytes).toPrecision(3));
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, rounded)) / 3));
  return `${rounded / 1000 ** power} ${units[power] ?? ''}`;
}

/** A view, not a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
