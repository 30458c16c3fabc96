import { closest, distance } from 'fastest-levenshtein';

/** The second half of an "unknown name" message: the likely intention, or else the choices. */
export function suggest(given: string, known: readonly string[]): string {
  if (known.length === 0) return 'none is defined';
  const nearest = closest(given, known);
  if (distance(given, nearest) <= Math.max(2, nearest.length / 3)) return `did you mean \`${nearest}\`?`;
  const shown = known.slice(0, 20).map((name) => `\`${name}\``);
  return `use one of ${shown.join(', ')}${known.length > shown.length ? ', …' : ''}`;
}
