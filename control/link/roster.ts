import type { ServerDuplexStream } from '@grpc/grpc-js';
import type { PickerMessage, Update } from '../../proto/gen/llmgw/v1/picker_link_pb.js';

export interface Session {
  readonly id: string;
  readonly release: string;
  readonly stream: ServerDuplexStream<PickerMessage, Update>;
  /** Infinity until it has been sent a snapshot. */
  sentVersion: number;
  appliedVersion: number;
  /** Undefined until the store has been asked. */
  storedBatch: string | undefined;
  /** How many it was last told that there are. */
  pickers: number;
}

/** A picker that lives reconnects well within this. One that restarts asks for a snapshot before it serves. */
const returnsWithinMs = 3000;

/** The pickers that are connected, and those that were until a moment ago and may still be serving. */
export class Roster {
  readonly #sessions = new Map<string, Session>();
  readonly #awaitedUntilMs = new Map<string, number>();

  get sessions(): Session[] {
    return [...this.#sessions.values()];
  }

  has(session: Session): boolean {
    return this.#sessions.get(session.id) === session;
  }

  /** An earlier stream of the same picker is one whose end has not been noticed yet. */
  join(session: Session): void {
    this.#sessions.get(session.id)?.stream.end();
    this.#sessions.set(session.id, session);
    this.#awaitedUntilMs.delete(session.id);
  }

  leave({ id }: Session): void {
    this.#sessions.delete(id);
  }

  await(id: string): void {
    this.#awaitedUntilMs.set(id, performance.now() + returnsWithinMs);
  }

  /** Those that were awaited and have not come. Each is returned once. */
  takeGone(): string[] {
    const gone = [...this.#awaitedUntilMs].flatMap(([id, untilMs]) => (untilMs <= performance.now() ? id : []));
    for (const id of gone) this.#awaitedUntilMs.delete(id);
    return gone;
  }

  /** Who may be serving without this version. */
  behind(version: number): string[] {
    return [
      ...this.#awaitedUntilMs.keys(),
      ...this.sessions.flatMap(({ id, appliedVersion }) => (appliedVersion < version ? id : [])),
    ];
  }
}
