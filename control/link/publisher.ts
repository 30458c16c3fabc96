import { setTimeout as sleep } from 'node:timers/promises';
import { status } from '@grpc/grpc-js';
import { messageOf } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { Serial } from '../../common/serial.js';
import { readSegment } from '../../common/usage-record.js';
import type { Hello, PickerMessage, UsageBatch } from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import type { ControlMetrics } from '../metrics.js';
import type { Store } from '../store/store.js';
import { storeBatch } from '../usage/intake.js';
import type { Roster, Session } from './roster.js';
import { type News, newsSince, partsOf } from './updates.js';

interface Parts {
  readonly store: Store;
  readonly roster: Roster;
  readonly metrics: ControlMetrics;
  readonly log: Logger;
}

const acknowledgementLimitMs = 10_000;
const retryMs = 1000;

/** Control's end of every picker's stream. It reads from the store and sends in turns, so no update overtakes an earlier one. */
export class Publisher {
  isStoreUp = true;
  #isStopping = false;
  readonly #turns = new Serial();

  constructor(private readonly parts: Parts) {}

  async start(): Promise<void> {
    const { store, roster } = this.parts;
    for (const id of await store.tables.pickers.connectedIds()) roster.await(id);
    void this.#keepUp();
  }

  /** The pickers stay marked as connected, so that the next start waits for them. */
  stop(): Promise<void> {
    this.#isStopping = true;
    return this.#turns.run(() => undefined);
  }

  serve(stream: Session['stream']): void {
    const { roster, log } = this.parts;
    let session: Session | undefined;
    let saidGoodbye = false;
    stream.on('data', ({ message }: PickerMessage) => {
      if (message.case === 'hello') session ??= this.#greet(stream, message.value);
      else if (session && message.case === 'appliedVersion') session.appliedVersion = Number(message.value);
      else if (session && message.case === 'usage') void this.#take(session, message.value);
      else if (message.case === 'goodbye') saidGoodbye = true;
    });
    const finish = (): void => {
      stream.end();
      if (!session || !roster.has(session)) return;
      roster.leave(session);
      log.info({ picker: session.id }, 'a picker has left');
      const { id } = session;
      if (saidGoodbye) void this.#attempt(() => this.#markGone([id]));
      else roster.await(id);
    };
    stream.on('end', finish).on('cancelled', finish);
  }

  /** Resolves when the pickers have acknowledged this version, with a warning for each that has not. */
  async publish(version: number): Promise<string[]> {
    const { roster } = this.parts;
    const endMs = performance.now() + acknowledgementLimitMs;
    const expected = roster.behind(version);
    void this.#attempt(() => this.#sendChanges());
    while (roster.behind(version).length > 0 && performance.now() < endMs) await sleep(2);

    const reached = new Set(roster.sessions.flatMap(({ id, appliedVersion }) => (appliedVersion >= version ? id : [])));
    return expected.flatMap((id) =>
      reached.has(id) ? [] : `the picker ${id} has not confirmed the change; it will have it when it is back`,
    );
  }

  #greet(stream: Session['stream'], { pickerId, release }: Hello): Session {
    const { store, roster, log } = this.parts;
    const session: Session = {
      id: printable(pickerId),
      release: printable(release),
      stream,
      sentVersion: Infinity,
      appliedVersion: -1,
      storedBatch: undefined,
      pickers: 0,
    };
    roster.join(session);
    void this.#attempt(async () => {
      session.storedBatch = await store.tables.pickers.setConnected(session.id, true);
      await this.#sendChanges();
      log.info({ picker: session.id, release: session.release }, 'a picker has joined');
    }).then(
      (isDone) =>
        isDone || stream.emit('error', { code: status.UNAVAILABLE, details: 'control cannot reach its store' }),
    );
    return session;
  }

  async #sendChanges(): Promise<void> {
    const { store, roster } = this.parts;
    const latest = await store.tables.scopes.version();
    for (const session of roster.sessions) {
      const { sentVersion, storedBatch, pickers } = session;
      if (storedBatch === undefined || (sentVersion === latest && pickers === roster.sessions.length)) continue;
      const { version, ...news } = await store.read((tables) => newsSince(tables, sentVersion));
      session.sentVersion = version;
      this.#send(session, news);
    }
  }

  /** The picker holds a batch back until this one is stored, so trying again here is all the flow control that is needed. */
  async #take(session: Session, batch: UsageBatch): Promise<void> {
    const { store, roster, metrics, log } = this.parts;
    const segment = readSegment(Buffer.from(batch.segment).toString());
    if (segment.kind === 'newer') {
      log.error({ picker: session.id }, "a newer picker's usage stays in its spool; upgrade control");
      return;
    }
    const { records, damagedLines } = segment;
    if (damagedLines > 0) log.error({ picker: session.id, lines: damagedLines }, 'damaged usage records were skipped');

    const name = printable(batch.name);
    const post = async (): Promise<void> => {
      const spend = await storeBatch(store, { pickerId: session.id, name, records });
      metrics.stored(records.length, damagedLines);
      for (const other of roster.sessions) {
        if (other.id === session.id) other.storedBatch = name;
        if (other.sentVersion !== Infinity) this.#send(other, { spend });
      }
    };
    while (!this.#isStopping && roster.has(session) && !(await this.#attempt(post)))
      await sleep(retryMs, undefined, { ref: false });
  }

  #send(session: Session, news: News): void {
    const { roster, metrics } = this.parts;
    session.pickers = roster.sessions.length;
    const state = {
      version: BigInt(session.sentVersion),
      storedBatch: session.storedBatch ?? '',
      pickers: session.pickers,
    };
    for (const part of partsOf(news, state)) if (session.stream.writable) session.stream.write(part);
    metrics.sent(news.scopes?.length ?? 0);
  }

  /** Catches up on what a failure left unsent, and on pickers that have come and gone. */
  async #keepUp(): Promise<void> {
    while (!this.#isStopping) {
      await sleep(retryMs, undefined, { ref: false });
      const gone = this.parts.roster.takeGone();
      await this.#attempt(async () => {
        await this.#markGone(gone);
        await this.#sendChanges();
      });
    }
  }

  async #markGone(ids: readonly string[]): Promise<void> {
    const { store, roster } = this.parts;
    for (const id of ids)
      if (!roster.sessions.some((one) => one.id === id)) await store.tables.pickers.setConnected(id, false);
  }

  /** Takes a turn, and says whether the task succeeded. An outage is logged once. */
  #attempt(task: () => Promise<void>): Promise<boolean> {
    const { log } = this.parts;
    return this.#turns.run(async () => {
      if (this.#isStopping) return false;
      try {
        await task();
        if (!this.isStoreUp) log.info('the store answers again');
        return (this.isStoreUp = true);
      } catch (error) {
        if (this.isStoreUp)
          log.error({ cause: messageOf(error) }, "the store has failed; usage waits in the pickers' spools");
        return (this.isStoreUp = false);
      }
    });
  }
}

function printable(text: string): string {
  return text.slice(0, 256).replace(/[^\x21-\x7e]/g, '?');
}
