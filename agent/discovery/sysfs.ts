// Files that the kernel makes up. Any may be absent or fail to read, and that only means that the fact is unknown.
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';

export function readValue(...path: string[]): Promise<string | undefined> {
  return readFile(join(...path), 'utf8').then(
    (text) => text.trim(),
    () => undefined,
  );
}

/** The number that the file starts with. */
export async function readNumber(...path: string[]): Promise<number | undefined> {
  const number = parseFloat((await readValue(...path)) ?? '');
  return Number.isNaN(number) ? undefined : number;
}

/** `mlx5_2` comes before `mlx5_10`. */
export async function listNames(...path: string[]): Promise<string[]> {
  const names = await readdir(join(...path)).catch(() => []);
  return names.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
}

/** The kernel gives -1 where there is no NUMA. */
export async function numaNodeOf(device: string): Promise<number | undefined> {
  const node = await readNumber(device, 'numa_node');
  return node !== undefined && node >= 0 ? node : undefined;
}
