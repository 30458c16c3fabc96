import { join } from 'node:path';
import { create, fromJson, type JsonValue, toJson } from '@bufbuild/protobuf';
import { z } from 'zod';
import { repeat, tickMs } from '../../common/chores.js';
import { messageOf } from '../../common/errors.js';
import type { Follower } from '../../common/follower.js';
import type { Conversation } from '../../common/grpc-client.js';
import type { Logger } from '../../common/logging.js';
import { StateFile } from '../../common/state-file.js';
import {
  EndpointFeed,
  type Observation,
  type ObservationSchema,
  type Placed,
  PlacedSchema,
} from '../../proto/gen/llmgw/v1/endpoint_feed_pb.js';

interface Parts {
  readonly identity: { readonly id: string };
  readonly follower: Follower;
  readonly dataDir: string;
  readonly log: Logger;
}

interface Picker {
  /** Resolves when `placed` is in force. */
  apply(): Promise<void>;
  observe(): Pick<Observation, 'replicas' | 'queues' | 'askedFor' | 'woken'>;
}

const reconnectMs = 250;
const observeMs = 2 * tickMs;

/** The replicas that control has placed. A copy on disk serves a picker that starts while control is down. */
export class PlacedFeed {
  placed = create(PlacedSchema);
  isSynced = false;
  readonly #file: StateFile<{ placed: JsonValue }>;

  constructor(private readonly parts: Parts) {
    const schema = z.object({ placed: z.custom<JsonValue>((value) => typeof value === 'object') });
    this.#file = new StateFile(join(parts.dataDir, 'placed.json'), 1, schema);
  }

  async load(): Promise<void> {
    try {
      const stored = await this.#file.read();
      if (stored) this.placed = { ...fromJson(PlacedSchema, stored.placed, { ignoreUnknownFields: true }), waking: [] };
    } catch (error) {
      this.parts.log.error({ cause: messageOf(error) }, 'placed models get 503 until control sends their replicas');
    }
  }

  /** The link for the tenancy reports an outage, so this one does not. */
  run(picker: Picker): Promise<void> {
    return this.parts.follower.follow({
      method: EndpointFeed.method.watch,
      talk: (stream) => this.#follow(stream, picker),
      maxPauseMs: reconnectMs,
    });
  }

  async #follow(stream: Conversation<typeof ObservationSchema, typeof PlacedSchema>, picker: Picker): Promise<void> {
    let [version, lastSent] = [0, ''];
    const tell = (): void => {
      const observation = { pickerId: this.parts.identity.id, version, ...picker.observe() };
      const text = JSON.stringify(observation);
      if (text !== lastSent) stream.send(observation);
      lastSent = text;
    };
    tell();
    const stopTelling = repeat(observeMs, tell);
    try {
      for await (const next of stream.received) {
        this.placed = merged(this.placed, next);
        await picker.apply();
        await this.#file.write({ placed: toJson(PlacedSchema, this.placed) }).catch((error: unknown) => {
          this.parts.log.error({ cause: messageOf(error) }, 'cannot keep the placed replicas on disk');
        });
        [version, this.isSynced] = [next.version, true];
        tell();
      }
    } finally {
      stopTelling();
      this.isSynced = false;
      // Only control can wake a model. One that is already starting may be served by the next leader.
      const waking = this.placed.waking.filter(({ startedAtMs }) => startedAtMs !== undefined);
      if (waking.length < this.placed.waking.length) {
        this.placed = { ...this.placed, waking };
        await picker.apply();
      }
    }
  }
}

/** What control cannot vouch for either way stays as it was. */
function merged(old: Placed, next: Placed): Placed {
  const listed = new Set(next.endpoints.map(({ id }) => id));
  const kept = old.endpoints.filter(
    ({ id, node }) => !listed.has(id) && (next.isPartial || next.unheardNodes.includes(node)),
  );
  const appliedModels = [...new Set([...(next.isPartial ? old.appliedModels : []), ...next.appliedModels])];
  const tunings = next.isPartial ? old.tunings : next.tunings;
  return { ...next, appliedModels, tunings, endpoints: [...next.endpoints, ...kept] };
}
