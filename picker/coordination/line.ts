import { msUntilTurn, tickMs } from '../../common/chores.js';
import type { CancelTimer, Clock } from '../../common/clock.js';

/** The sending end of an ordered stream to another picker. */
export interface Wire<Sent> {
  send(message: Sent): void;
  close(): void;
}

/** Its receiving end. Whoever carries the stream calls these. */
export interface Receiver<Received> {
  receive(messages: readonly Received[]): void;
  closed(): void;
}

interface Beat {
  readonly kind: 'beat';
}

interface Handlers<Received> {
  onMessage(message: Received): void;
  /** Called once, however the line ends. */
  onClosed(): void;
}

/** Silence is counted in ticks and not in time, so that a picker which has stalled does not blame its peers. */
const paces = {
  /** It hears beats five times a second, and gives up within one. */
  requester: { beatAfterMs: 900, maxSilentTicks: 4 },
  coordinator: { beatAfterMs: 100, maxSilentTicks: 15 },
};

/** A stream that is never quiet for long, and so closes when the other end freezes or is cut off. */
export class Line<Sent, Received> implements Receiver<Received> {
  #silentTicks = 0;
  #sentAtMs = -Infinity;
  readonly #unhurried: Sent[] = [];
  #cancelTick: CancelTimer | undefined;

  constructor(
    private readonly end: keyof typeof paces,
    private readonly wire: Wire<Sent | Beat>,
    private readonly clock: Clock,
    private readonly handlers: Handlers<Received>,
  ) {
    this.#awaitTick();
  }

  get hasFallenSilent(): boolean {
    return this.#silentTicks > paces[this.end].maxSilentTicks;
  }

  send(message: Sent | Beat): void {
    if (!this.#cancelTick) return;
    this.#sentAtMs = this.clock.nowMs();
    for (const earlier of this.#unhurried.splice(0)) this.wire.send(earlier);
    this.wire.send(message);
  }

  /** It goes before the next message, or at the next tick, and so does not wake the other end by itself. */
  sendWithNext(message: Sent): void {
    if (this.#cancelTick) this.#unhurried.push(message);
  }

  receive(messages: readonly Received[]): void {
    this.#silentTicks = 0;
    for (const message of messages) if (this.#cancelTick) this.handlers.onMessage(message);
  }

  closed(): void {
    if (!this.#cancelTick) return;
    this.#cancelTick();
    this.#cancelTick = undefined;
    this.wire.close();
    this.handlers.onClosed();
  }

  #awaitTick(): void {
    this.#cancelTick = this.clock.after(msUntilTurn(tickMs, this.clock.nowMs()), () => {
      this.#silentTicks++;
      if (this.hasFallenSilent) {
        this.closed();
        return;
      }
      const isQuiet = this.clock.nowMs() - this.#sentAtMs > paces[this.end].beatAfterMs;
      if (isQuiet || this.#unhurried.length > 0) this.send({ kind: 'beat' });
      this.#awaitTick();
    });
  }
}
