import { setFlagsFromString } from 'node:v8';

/**
 * V8's defaults suit a program whose heap either grows or rests. A picker's does neither.
 *
 * `--no-memory-reducer` belongs here too, but V8 reads it only as it starts, so it is on the first line of main.ts and in
 * `llmgw up`. In a lull the reducer would discard optimised code, and the next traffic would pay to compile it again.
 */
export function tuneHeap(): void {
  // Otherwise it may grow fourfold in a burst, and at a steady rate is collected whole every few seconds.
  setFlagsFromString('--heap-growing-percent=60');
  // After a burst V8 would make Envoy's messages in the old generation for good, where dead ones keep young objects alive.
  setFlagsFromString('--no-allocation-site-pretenuring');
}
