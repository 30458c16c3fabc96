import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { mix } from '../../../common/random.js';
import { ticket, VirtualPicker } from '../../harness/virtual-picker.js';

interface IndexMemory {
  readonly prompts: number;
  readonly liveBytes: number;
  /** What the picker's own metric says. */
  readonly reportedBytes: number;
}

/** The memory that distinct prompts of 16 KB leave behind, on replicas whose caches are too large to be the limit. */
export function indexMemory(checkpoints: readonly number[]): IndexMemory[] {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc') as () => void;
  const liveBytes = (): number => {
    // One collection leaves dead array buffers to be freed on another thread, and the next waits for that.
    collect();
    collect();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    return heapUsed + arrayBuffers;
  };
  const picker = new VirtualPicker(Array(8).fill({ cache_tokens: 1e9 }));
  const before = liveBytes();
  let [prompts, blocks] = [0, 0];
  return checkpoints.map((checkpoint) => {
    for (; prompts < checkpoint; prompts++) {
      const prefix = { hashes: Array.from({ length: 64 }, () => mix(blocks++)), bytes: 16_384 };
      picker.dispatcher.decide(ticket({ prefix, promptTokens: 4096 }), (decision) => {
        if (decision.kind === 'dispatch') decision.lease.release();
      });
      picker.clock.advance(1000);
    }
    return { prompts, liveBytes: liveBytes() - before, reportedBytes: picker.dispatcher.usage.indexBytes };
  });
}
