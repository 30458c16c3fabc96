import { setTimeout as sleep } from 'node:timers/promises';
import { Server, status } from '@grpc/grpc-js';
import type { Config } from '../../common/config/schema.js';
import { acceptorOf, failStream, linkOptions, listen, serviceDefinition } from '../../common/grpc.js';
import { type Term, underTerm } from '../../common/term.js';
import { readSegment } from '../../common/usage-record.js';
import { CacheFeed as CacheService } from '../../proto/gen/llmgw/v1/cache_feed_pb.js';
import { EndpointFeed as FeedService } from '../../proto/gen/llmgw/v1/endpoint_feed_pb.js';
import {
  type Hello,
  PickerLink,
  type PickerMessage,
  type UsageBatch,
} from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import { storeBatch } from '../usage/intake.js';
import type { CacheFeed } from './cache-feed.js';
import type { EndpointFeed } from './endpoint-feed.js';
import type { LinkParts, Publisher } from './publisher.js';
import type { Session } from './roster.js';

const retryMs = 1000;

/** Answers what pickers say on their streams. */
export class LinkService {
  constructor(
    private readonly parts: LinkParts,
    private readonly publisher: Publisher,
  ) {}

  async listen(
    config: Config['control'],
    { feed, caches }: { feed: EndpointFeed; caches: CacheFeed },
    term: Term,
  ): Promise<Server> {
    const { store, roster, log } = this.parts;
    for (const id of await store.tables.pickers.connectedIds()) roster.miss(id);
    const server = new Server(linkOptions);
    server.addService(serviceDefinition(PickerLink), { connect: underTerm(term, this.#serve.bind(this)) });
    server.addService(serviceDefinition(FeedService), { watch: underTerm(term, feed.serve.bind(feed)) });
    server.addService(serviceDefinition(CacheService), { watchCaches: underTerm(term, caches.serve.bind(caches)) });
    await listen(acceptorOf(server), 'control.listen', { ...config, log });
    void this.#keepUp();
    return server;
  }

  #serve(stream: Session['stream']): void {
    const { roster, log } = this.parts;
    let session: Session | undefined;
    let saidGoodbye = false;
    stream.on('data', ({ message }: PickerMessage) => {
      if (message.case === 'hello') session ??= this.#greet(stream, message.value);
      else if (session && message.case === 'appliedVersion') session.appliedVersion = Number(message.value);
      else if (session && message.case === 'usage') void this.#take(session, message.value);
      else if (session && message.case === 'usageDelivered') session.deliveries.made++;
      else if (message.case === 'goodbye') saidGoodbye = true;
    });
    const finish = (): void => {
      stream.end();
      if (!session || !roster.has(session)) return;
      const { id } = session;
      roster.leave(session);
      log[saidGoodbye ? 'info' : 'warn']({ picker: id }, saidGoodbye ? 'a picker has left' : 'a picker is missing');
      if (saidGoodbye) void this.publisher.inTurn(() => this.#markGone([id]));
      else roster.miss(id);
    };
    stream.on('end', finish).on('cancelled', finish);
  }

  #greet(stream: Session['stream'], hello: Hello): Session {
    const { store, roster, log } = this.parts;
    const [id, release] = [printable(hello.pickerId), printable(hello.release)];
    const session: Session = {
      id,
      release,
      run: hello.run,
      stream,
      sentVersion: Infinity,
      appliedVersion: -1,
      storedBatch: undefined,
      pickers: 0,
      deliveries: { asked: 0, made: 0 },
    };
    roster.join(session);
    void this.publisher
      .inTurn(async () => {
        session.storedBatch = await store.tables.pickers.setConnected(id, true);
        await this.publisher.sendChanges();
        log.info({ picker: id, release }, 'a picker has joined');
      })
      .then((isDone) => {
        if (!isDone) failStream(stream, status.UNAVAILABLE, 'control cannot reach its store');
      });
    return session;
  }

  /** The picker holds its next batch back until this one is stored, so trying again here is all the flow control that is needed. */
  async #take(session: Session, batch: UsageBatch): Promise<void> {
    const { store, roster, history, metrics, log } = this.parts;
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
      history.record(records);
      metrics.stored(records.length, damagedLines);
      for (const other of roster.sessions) {
        if (other.id === session.id) other.storedBatch = name;
        if (other.sentVersion !== Infinity) this.publisher.send(other, { spend });
      }
    };
    while (roster.has(session) && !(await this.publisher.inTurn(post))) await sleep(retryMs, undefined, { ref: false });
  }

  /** Catches up on what a failure left unsent, and on pickers that have come and gone. */
  async #keepUp(): Promise<void> {
    while (!this.publisher.isStopped) {
      await sleep(retryMs, undefined, { ref: false });
      await this.publisher.inTurn(async () => {
        await this.#markGone(this.parts.roster.giveUp());
        await this.publisher.sendChanges();
      });
    }
  }

  async #markGone(ids: readonly string[]): Promise<void> {
    const { store, roster } = this.parts;
    for (const id of ids)
      if (!roster.sessions.some((one) => one.id === id)) await store.tables.pickers.setConnected(id, false);
  }
}

function printable(text: string): string {
  return text.slice(0, 256).replace(/[^\x21-\x7e]/g, '?');
}
