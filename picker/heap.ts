import { setFlagsFromString } from 'node:v8';

/** V8's defaults suit a program whose heap either grows or rests. A picker's does neither. */
export function tuneHeap(): void {
  // Otherwise it may grow fourfold in a burst, and at a steady rate is collected whole every few seconds.
  setFlagsFromString('--heap-growing-percent=60');
  // After a burst V8 would make Envoy's messages in the old generation for good, where dead ones keep young objects alive.
  setFlagsFromString('--no-allocation-site-pretenuring');
}
