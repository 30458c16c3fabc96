// The driver's error reports, which appear only in the kernel's log.
import { pciAddressOf } from './smi-csv.js';

/** Those after which a card needs a reset or a repair. Most others are a program's own fault. */
export const fatalXids: ReadonlyMap<number, string> = new Map([
  [48, 'a double-bit memory error'],
  [64, 'bad memory could not be remapped'],
  [74, 'an NVLink error'],
  [79, 'it fell off the bus'],
  [95, 'a memory error was not contained'],
  [119, 'its system processor timed out'],
  [120, 'its system processor failed'],
  [140, 'a memory error was not recovered'],
]);

/** The different codes of each card, by its PCI address. */
export function readXids(kernelLog: string): Map<string, Set<number>> {
  const xids = new Map<string, Set<number>>();
  for (const [, device = '', code] of kernelLog.matchAll(/NVRM: Xid \((?:PCI:)?([^)]+)\): (\d+)/g)) {
    const address = pciAddressOf(device);
    xids.set(address, (xids.get(address) ?? new Set<number>()).add(Number(code)));
  }
  return xids;
}
