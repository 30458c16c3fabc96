import { median } from '../statistics.js';

export function table(rows: readonly (readonly string[])[]): string {
  const [heading = [], ...body] = rows;
  const widths = heading.map((_, column) => Math.max(3, ...rows.map((row) => row[column]?.length ?? 0)));
  return [heading, widths.map((width) => '-'.repeat(width)), ...body]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(' | ')} |`)
    .join('\n');
}

/** The median of the rounds, then their range. It is a dash if any round lacks the figure. */
export function spread(values: readonly number[], unit = ''): string {
  if (!values.every(Number.isFinite)) return '–';
  const middle = median(values);
  const decimals = Math.abs(middle) >= 100 ? 0 : Math.abs(middle) >= 10 ? 1 : 2;
  const [low, high] = [Math.min(...values), Math.max(...values)].map((value) => value.toFixed(decimals));
  return `${middle.toFixed(decimals)}${unit}${low === high ? '' : ` (${low} to ${high})`}`;
}

export const percent = (share: number): string => (Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : '–');
export const ms = (value: number): string => `${Math.round(value).toLocaleString('en')} ms`;
export const times = (ratio: number): string => `${ratio.toFixed(2)}×`;

export function verdict(value: number, limit: number, unit: string): string {
  return `at most ${limit}${unit}: ${Number.isNaN(value) ? 'not measured' : value <= limit ? 'met' : 'missed'}`;
}
