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

const tickMs = 200;

/** Ticks are counted and not time, so that a picker which has stalled does not blame its peers. */
const maxSilentTicks = 4;

/** A stream that is never quiet for long, and so closes within a second when the other end freezes or is cut off. */
export class Line<Sent, Received> implements Receiver<Received> {
  #silentTicks = 0;
  #cancelTick: CancelTimer | undefined;

  constructor(
    private readonly wire: Wire<Sent | Beat>,
    private readonly clock: Clock,
    private readonly handlers: Handlers<Received>,
  ) {
    this.#awaitTick();
  }

  send(message: Sent): void {
    if (this.#cancelTick) this.wire.send(message);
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
    this.#cancelTick = this.clock.after(tickMs, () => {
      if (++this.#silentTicks > maxSilentTicks) {
        this.closed();
        return;
      }
      this.wire.send({ kind: 'beat' });
      this.#awaitTick();
    });
  }
}
