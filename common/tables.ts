// What commands print for people and for spreadsheets.

type Cell = string | number | boolean | null | undefined;
type Row = Readonly<Record<string, Cell>>;

/** Headed by the first row's keys. Numbers are set to the right. */
export function table(rows: readonly Row[], whenEmpty: string): string {
  const names = Object.keys(rows[0] ?? {});
  if (names.length === 0) return whenEmpty;
  const columns = names.map((name) => {
    const cells = [name.toUpperCase().replaceAll('_', ' '), ...rows.map((row) => shown(row[name]))];
    const width = cells.reduce((most, cell) => Math.max(most, cell.length), 0);
    const isNumeric = rows.some((row) => typeof row[name] === 'number');
    return cells.map((cell) => (isNumeric ? cell.padStart(width) : cell.padEnd(width)));
  });
  return Array.from({ length: rows.length + 1 }, (_, i) =>
    columns
      .map((cells) => cells[i])
      .join('  ')
      .trimEnd(),
  ).join('\n');
}

/** One thing, a field on each line. */
export function sheet(row: Row): string {
  const width = Math.max(...Object.keys(row).map(({ length }) => length));
  return Object.entries(row)
    .map(([name, cell]) => `${name.replaceAll('_', ' ').padEnd(width)}  ${shown(cell)}`)
    .join('\n');
}

const numbers = new Intl.NumberFormat('en', { maximumFractionDigits: 6 });

function shown(cell: Cell): string {
  if (cell === null || cell === undefined || cell === '') return '-';
  if (typeof cell === 'number') return numbers.format(cell);
  return String(cell)
    .replace(/^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.\d+Z$/, '$1Z')
    .replace(/\p{Cc}/gu, '\ufffd');
}

/** RFC 4180. Text that a spreadsheet would take for a formula gets an apostrophe before it. */
export function csv(names: readonly string[], rows: readonly Row[]): string {
  const field = (cell: Cell): string => {
    if (typeof cell === 'number') return numbers.format(cell).replaceAll(',', '');
    const text = String(cell ?? '').replace(/^[=+\-@\t\r]/, "'$&");
    return /[",;\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return [names, ...rows.map((row) => names.map((name) => row[name]))]
    .map((cells) => `${cells.map(field).join(',')}\r\n`)
    .join('');
}
