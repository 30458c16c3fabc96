import { setTimeout as sleep } from 'node:timers/promises';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { type ServiceError, status } from '@grpc/grpc-js';
import { Causes } from '../../common/causes.js';
import { messageOf } from '../../common/errors.js';
import type { Follower } from '../../common/follower.js';
import type { Conversation } from '../../common/grpc-client.js';
import { hangUpFix, isHangUp } from '../../common/hang-up.js';
import type { Logger } from '../../common/logging.js';
import { version as release } from '../../common/package.js';
import { replaceFile } from '../../common/state-file.js';
import {
  AgentLink,
  type AgentMessageSchema,
  type ControlMessageSchema,
  type NodeFacts,
  type ReportSchema,
} from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { AgentConfig } from '../config.js';
import type { Caches } from '../kv/caches.js';
import type { Supervisor } from '../supervisor/supervisor.js';
import type { WeightsCache } from '../weights/cache.js';
import { answer } from './answers.js';
import type { Identity } from './identity.js';

interface Parts {
  readonly config: AgentConfig;
  readonly follower: Follower;
  readonly identity: Identity;
  readonly installation: string;
  readonly supervisor: Supervisor;
  readonly monitor: { readonly facts: NodeFacts };
  readonly caches: Caches;
  readonly weights: WeightsCache;
  readonly log: Logger;
}

type Stream = Conversation<typeof AgentMessageSchema, typeof ControlMessageSchema>;

/** At the start, control may only be a few seconds behind. */
const patienceMs = 15_000;

/** Longer than any agent takes to find a new leader. */
const giveWayMs = 5000;

/** The agent's one stream to the leading control. While it is down, the engines go on as they are. */
export class ControlLink {
  #stream: Stream | undefined;
  #commandsSeen = 0;
  #wasRefused = false;
  #sentFacts: NodeFacts | undefined;
  readonly #complaints = new Causes();
  #quietUntilMs = performance.now() + patienceMs;

  constructor(private readonly parts: Parts) {}

  run(): Promise<void> {
    return this.parts.follower.follow({
      method: AgentLink.method.connect,
      talk: (stream) => this.#talkInTurn(stream),
      onFailure: (cause) => this.#complain(cause),
      maxPauseMs: 1000,
    });
  }

  report(): void {
    this.#stream?.send({ message: { case: 'report', value: this.#nextReport() } });
  }

  /** Of two agents with one id, a new leader takes the first that registers. That must be the one that had the node. */
  async #talkInTurn(stream: Stream): Promise<void> {
    if (this.#wasRefused) await sleep(giveWayMs);
    await this.#talk(stream).catch((error: unknown) => {
      this.#wasRefused ||= (error as ServiceError).code === status.PERMISSION_DENIED;
      throw error;
    });
  }

  async #talk(stream: Stream): Promise<void> {
    const { identity, installation, supervisor, caches, log } = this.parts;
    [this.#stream, this.#commandsSeen, this.#sentFacts] = [stream, 0, undefined];
    const registration = { nodeId: identity.nodeId, release, installation, report: this.#nextReport() };
    stream.send({ message: { case: 'registration', value: registration } });
    caches.tellTo((value) => stream.send({ message: { case: 'cacheChange', value } }));

    let heartbeat: NodeJS.Timeout | undefined;
    try {
      for await (const { message } of stream.received) {
        switch (message.case) {
          case 'welcome':
            if (!heartbeat) log.info('registered with control');
            clearInterval(heartbeat);
            heartbeat = setInterval(() => this.report(), message.value.heartbeatMs);
            this.#complaints.clear();
            [this.#quietUntilMs, this.#wasRefused] = [0, false];
            continue;
          case 'question':
            void answer(message.value, this.parts).then((reply) =>
              stream.send({ message: { case: 'answer', value: { ...reply, id: message.value.id } } }),
            );
            continue;
          case 'certificate':
            await this.#keepCertificate(message.value);
            continue;
          case 'goAhead':
            supervisor.goAhead(message.value);
            continue;
          case 'start':
            supervisor.start(message.value);
            break;
          case 'drain':
          case 'stop':
            supervisor[message.case](message.value);
            break;
          default:
            continue;
        }
        this.#commandsSeen++;
        this.report();
      }
    } finally {
      clearInterval(heartbeat);
      caches.tellTo();
      this.#stream = undefined;
    }
  }

  #nextReport(): MessageInitShape<typeof ReportSchema> {
    const { facts } = this.parts.monitor;
    const isNews = facts !== this.#sentFacts;
    this.#sentFacts = facts;
    return {
      commandsSeen: this.#commandsSeen,
      shards: this.parts.supervisor.statuses,
      weights: this.parts.weights.report,
      facts: isNews ? facts : undefined,
      sentAtMs: Date.now(),
    };
  }

  async #keepCertificate(pem: string): Promise<void> {
    const { identity, log } = this.parts;
    try {
      if (identity.tls) await replaceFile(identity.tls.cert, pem);
      this.#stream?.send({ message: { case: 'keptCertificate', value: true } });
      log.info('the certificate was renewed');
    } catch (error) {
      log.error({ cause: messageOf(error) }, 'cannot keep the renewed certificate; let the agent write in its folder');
    }
  }

  #complain(cause: string): void {
    if (cause.includes('ECONNREFUSED') && performance.now() < this.#quietUntilMs) return;
    if (!this.#complaints.add(cause)) return;
    const fix = isHangUp(cause) ? hangUpFix('--server') : undefined;
    this.parts.log.warn({ cause, fix }, 'there is no link to control; the engines go on as they are');
  }
}
