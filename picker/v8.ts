import { setFlagsFromString } from 'node:v8';

/**
 * V8's defaults suit a program that either works flat out or rests. A picker does neither.
 *
 * `--no-memory-reducer` belongs here too, but V8 reads it only as it starts, so it is on the first line of main.ts and in
 * `llmgw up`. In a lull the reducer would discard optimised code, and the next traffic would pay to compile it again.
 */
export function tuneV8(): void {
  // Otherwise the heap may grow fourfold in a burst, and at a steady rate is collected whole every few seconds.
  setFlagsFromString('--heap-growing-percent=60');
  // After a burst V8 would make Envoy's messages in the old generation for good, where dead ones keep young objects alive.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // A rare event in Node's streams discards the optimised code of dozens of functions. By default they earn it back over thousands
  // of requests, which is minutes for one picker among several. This makes it a hundred or so. The flag is of Node 20's V8.
  if (process.versions.node.startsWith('20.')) setFlagsFromString('--interrupt-budget=1024');
}
