import { type ServerDuplexStream, status } from '@grpc/grpc-js';
import { failStream } from '../../common/grpc.js';
import type { PickerMessage, Update } from '../../proto/gen/llmgw/v1/picker_link_pb.js';

export interface Session {
  readonly id: string;
  readonly release: string;
  readonly run: string;
  readonly stream: ServerDuplexStream<PickerMessage, Update>;
  /** Infinity until it has been sent a snapshot. */
  sentVersion: number;
  appliedVersion: number;
  /** Undefined until the store has been asked. */
  storedBatch: string | undefined;
  /** How many it was last told that there are. */
  pickers: number;
  /** How often it has been asked for its usage, and how often it has answered. */
  readonly deliveries: { asked: number; made: number };
}

/** A picker that can reconnect does so well within `awaitedMs`. One that cannot may be cut off, and still serving. */
const missing = { awaitedMs: 3000, rememberedMs: 86_400_000 };

/** The pickers that are connected, and those that went without a goodbye. */
export class Roster {
  readonly #sessions = new Map<string, Session>();
  readonly #missingSinceMs = new Map<string, number>();

  get sessions(): Session[] {
    return [...this.#sessions.values()];
  }

  get missingIds(): string[] {
    return [...this.#missingSinceMs.keys()];
  }

  has(session: Session): boolean {
    return this.#sessions.get(session.id) === session;
  }

  /** An earlier stream with this id is one whose end has not been noticed yet, or that of a picker with a copy of the folder. */
  join(session: Session): void {
    const earlier = this.#sessions.get(session.id);
    this.#sessions.set(session.id, session);
    if (earlier?.run === session.run) earlier.stream.end();
    else if (earlier) failStream(earlier.stream, status.ALREADY_EXISTS, 'another picker has this id');
    this.#missingSinceMs.delete(session.id);
  }

  leave({ id }: Session): void {
    this.#sessions.delete(id);
  }

  miss(id: string): void {
    this.#missingSinceMs.set(id, performance.now());
  }

  /** Forgets those that have been missing for too long, and returns them. */
  giveUp(): string[] {
    const gone = this.missingIds.filter((id) => this.#missingMs(id) > missing.rememberedMs);
    for (const id of gone) this.#missingSinceMs.delete(id);
    return gone;
  }

  /** Who may be serving without this version, and whether each is worth waiting for. */
  behind(version: number): { id: string; isAwaited: boolean }[] {
    return [
      ...this.missingIds.map((id) => ({ id, isAwaited: this.#missingMs(id) < missing.awaitedMs })),
      ...this.sessions.flatMap(({ id, appliedVersion }) => (appliedVersion < version ? { id, isAwaited: true } : [])),
    ];
  }

  #missingMs(id: string): number {
    return performance.now() - (this.#missingSinceMs.get(id) ?? NaN);
  }
}
