import { setTimeout as sleep } from 'node:timers/promises';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { type ServiceError, status } from '@grpc/grpc-js';
import { Causes } from '../../common/causes.js';
import { repeat } from '../../common/chores.js';
import { accessLogLagMs } from '../../common/envoy-contract.js';
import { messageOf } from '../../common/errors.js';
import type { Follower } from '../../common/follower.js';
import type { Conversation } from '../../common/grpc-client.js';
import { hangUpFix, isHangUp } from '../../common/hang-up.js';
import type { Logger } from '../../common/logging.js';
import { version as release } from '../../common/package.js';
import { until } from '../../common/until.js';
import {
  PickerLink,
  type PickerMessageSchema,
  type Update,
  type UpdateSchema,
} from '../../proto/gen/llmgw/v1/picker_link_pb.js';
import type { Spool } from '../usage/spool.js';
import type { Identity } from './identity.js';
import type { TenancyFile } from './tenancy-file.js';
import type { TenancyCopy } from './tenancy-copy.js';

interface Parts {
  readonly identity: Identity;
  readonly follower: Follower;
  readonly tenancy: TenancyCopy;
  readonly file: TenancyFile;
  readonly spool: Spool;
  readonly log: Logger;
}

type Stream = Conversation<typeof PickerMessageSchema, typeof UpdateSchema>;

const reconnectMs = 250;

/** At the start, control may only be a few seconds behind. */
const patienceMs = 15_000;

/** A batch costs control and the picker far more than a record does. */
const batchMs = 1000;

/** The picker's one stream to the leading control: tenancy comes down it, and usage goes up. No request waits for it. */
export class ControlLink {
  /** Whether a stream is open and has brought its snapshot. */
  isSynced = false;
  #hasFailed = false;
  readonly #complaints = new Causes();
  #quietUntilMs = performance.now() + patienceMs;
  readonly #stopping = new AbortController();
  #isSaved = true;
  #acknowledged: bigint | undefined;
  #stream: Stream | undefined;
  #batchInFlight: string | undefined;

  constructor(private readonly parts: Parts) {}

  /** Waits a little for the snapshot, so that a restarted picker does not honour a key that was revoked while it was down. */
  async start(): Promise<void> {
    void this.parts.follower.follow({
      method: PickerLink.method.connect,
      talk: (stream) => this.#converse(stream),
      onFailure: (cause) => this.#complain(cause),
      maxPauseMs: reconnectMs,
      signal: this.#stopping.signal,
    });
    repeat(batchMs, () => this.#deliver());
    await until(() => this.isSynced || this.#hasFailed, 5000);
  }

  /** Delivers what it can in the time. The rest stays in the spool for the next start. */
  async stop(): Promise<void> {
    this.#deliver();
    await until(() => this.parts.spool.isEmpty || !this.isSynced, 3000);
    this.#stopping.abort();
    this.#send({ case: 'goodbye', value: true });
    this.#stream?.end();
    await until(() => !this.#stream, 250);
    await this.parts.file.finish();
  }

  #complain(cause: string): void {
    this.#hasFailed = true;
    if (performance.now() < this.#quietUntilMs || !this.#complaints.add(cause)) return;
    const fix = isHangUp(cause) ? hangUpFix('picker.control') : undefined;
    this.parts.log.warn({ cause, fix }, 'control cannot be reached; usage waits in the spool');
  }

  async #converse(stream: Stream): Promise<void> {
    const { identity } = this.parts;
    this.#stream = stream;
    this.#send({ case: 'hello', value: { pickerId: identity.id, release, run: identity.run } });

    let parts: Update[] = [];
    try {
      for await (const part of stream.received) {
        parts.push(part);
        if (part.hasMore) continue;
        await this.#apply(parts, part);
        parts = [];
      }
    } catch (error) {
      if ((error as Partial<ServiceError>).code !== status.ALREADY_EXISTS) throw error;
      await identity.giveUp();
    } finally {
      [this.isSynced, this.#stream, this.#batchInFlight] = [false, undefined, undefined];
    }
  }

  async #apply(parts: readonly Update[], { version, storedBatch, wantsUsage }: Update): Promise<void> {
    const { identity, tenancy, spool, log } = this.parts;
    // In one step, or a request could see a batch's cost twice or not at all.
    tenancy.apply(parts);
    const stored = spool.take(storedBatch);

    await this.#save(parts);
    await stored?.remove().catch(() => undefined);

    if (this.#isSaved && (!this.isSynced || version !== this.#acknowledged)) {
      this.#send({ case: 'appliedVersion', value: version });
      this.#acknowledged = version;
    }
    if (!this.isSynced)
      log.info(
        { id: identity.id, version: Number(version), scopes: tenancy.directory.scopes.size },
        'in step with control',
      );
    [this.isSynced, this.#quietUntilMs] = [true, 0];
    this.#complaints.clear();
    if (this.#batchInFlight === storedBatch) this.#batchInFlight = undefined;
    if (spool.hasBacklog) this.#deliver();
    if (wantsUsage) void this.#deliverAtOnce();
  }

  /** With a full disk, a change is in force all the same, but it is not acknowledged. */
  async #save(parts: readonly Update[]): Promise<void> {
    try {
      await this.parts.file.save(parts);
      this.#isSaved = true;
    } catch (error) {
      if (this.#isSaved)
        this.parts.log.error(
          { cause: messageOf(error) },
          'cannot keep the tenancy on disk; a restart would go back to an older one',
        );
      this.#isSaved = false;
    }
  }

  async #deliverAtOnce(): Promise<void> {
    const { spool } = this.parts;
    await sleep(accessLogLagMs);
    spool.seal();
    this.#deliver();
    await until(() => !spool.hasBacklog, batchMs);
    this.#send({ case: 'usageDelivered', value: true });
  }

  #deliver(): void {
    const segment = this.isSynced && this.#batchInFlight === undefined ? this.parts.spool.oldest() : undefined;
    if (!segment) return;
    this.#batchInFlight = segment.batchName;
    try {
      const text = this.parts.spool.read(segment);
      this.#send({ case: 'usage', value: { name: segment.batchName, segment: Buffer.from(text) } });
    } catch (error) {
      this.parts.log.error(
        { segment: segment.name, cause: messageOf(error) },
        'cannot read a part of the usage spool; if its file is still there, the next start tries again',
      );
      this.parts.spool.take(segment.batchName);
      this.#batchInFlight = undefined;
    }
  }

  #send(message: MessageInitShape<typeof PickerMessageSchema>['message']): void {
    this.#stream?.send({ message });
  }
}
