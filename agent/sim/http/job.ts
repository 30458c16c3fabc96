import type { ServerResponse } from 'node:http';
import type { CancelRequest } from '../model/engine.js';
import type { EngineRequest, RequestListener } from '../model/sequence.js';
import type { Simulator } from '../simulator.js';

/** The sequences of one HTTP request. They end together, once: completed, or aborted by a fault or a disconnect. */
export class Job {
  private readonly cancels: CancelRequest[] = [];
  private unfinished = 0;
  private ended = false;

  constructor(
    private readonly simulator: Simulator,
    response: ServerResponse,
    private readonly onComplete: () => void,
  ) {
    response.on('close', () => this.abort());
  }

  add(request: EngineRequest, listener: RequestListener): void {
    this.unfinished++;
    const onFinish = (cachedTokens: number): void => {
      listener.onFinish?.(cachedTokens);
      if (--this.unfinished > 0) return;
      this.ended = true;
      this.simulator.requests.completed++;
      this.onComplete();
    };
    this.cancels.push(this.simulator.engine.submit(request, { ...listener, onFinish }));
  }

  abort(): void {
    if (this.ended) return;
    this.ended = true;
    this.simulator.requests.aborted++;
    // Last first, or each slot freed would go to a sibling that is about to be cancelled.
    for (const cancel of this.cancels.toReversed()) cancel();
  }
}
