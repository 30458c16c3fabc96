// What a requester and a coordinator say to each other. Pickers of two versions meet in an upgrade: add only optional fields.
import { z } from 'zod';
import { cacheDecisions } from '../scheduling/scheduler.js';
import type { Ticket } from '../scheduling/ticket.js';
import { endings } from '../usage/ending.js';

const prompt = {
  promptTokens: z.number(),
  prefix: z.object({ hashes: z.array(z.number()).readonly(), bytes: z.number() }),
};

const ticket: z.ZodType<Ticket> = z.object({
  kind: z.literal('ticket'),
  requestId: z.string(),
  models: z.array(z.string()).readonly(),
  adapter: z.string().optional(),
  band: z.string().optional(),
  tokenKeys: z.array(z.number()).readonly().optional(),
  isDivisible: z.boolean().optional(),
  tenant: z.string(),
  routingProfile: z.string().optional(),
  pinnedReplica: z.string().optional(),
  subset: z.array(z.string()).readonly().optional(),
  bodyBytes: z.number(),
  streamed: z.boolean(),
  sequences: z.number(),
  maxOutputTokens: z.number().optional(),
  isCapLoose: z.boolean().optional(),
  session: z.number().optional(),
  waitedMs: z.number().optional(),
  ...prompt,
});

const charge = z.object({ lane: z.string(), tenant: z.string(), tokens: z.number() });

/** The requester numbers its bookings, and gives one a new number each time that it moves. */
const id = z.number();

/** The request has not gone to the replica of this booking, and will not. A decision for it may be on its way. */
const isUnsent = z.boolean().optional();

/** Only says that the sender is there. */
const beat = z.object({ kind: z.literal('beat') });

const forCoordinator = z.discriminatedUnion('kind', [
  beat,
  z.object({ kind: z.literal('hello'), seed: z.number() }),
  /** The model passes to or from this coordinator, and its bookings follow. */
  z.object({ kind: z.literal('handover'), model: z.string() }),
  z.object({ kind: z.literal('ask'), id, ticket }),
  /** A request that another coordinator has dispatched. */
  z.object({ kind: z.literal('adopt'), id, ticket, replica: z.string() }),
  /** Envoy ended up on this replica, after those others had failed. */
  z.object({ kind: z.literal('retried'), id, replica: z.string(), failed: z.array(z.string()) }),
  /** The replica that was to prefill is done with it. */
  z.object({ kind: z.literal('prefilled'), id, ending: z.enum(endings) }),
  z.object({ kind: z.literal('not-served'), id }),
  z.object({ kind: z.literal('end'), id, isUnsent }),
  /** The booking goes to another coordinator. */
  z.object({ kind: z.literal('moved'), id, isUnsent }),
  /** A prompt that was served under another coordinator. */
  z.object({ kind: z.literal('cached'), replica: z.string(), ...prompt }),
  // Envoy tells these two to any picker, which passes them on.
  z.object({ kind: z.literal('first-token'), requestId: z.string() }),
  z.object({
    kind: z.literal('outcome'),
    replica: z.object({ id: z.string(), address: z.string(), url: z.string().optional() }).optional(),
    ending: z.enum(endings),
    keyId: z.string().optional(),
    charge: charge.optional(),
    usedTokens: z.number(),
  }),
  /** Envoy's report of a request that ended before the receiver's answer came. It goes only to a picker whose note asked for it. */
  z.object({
    kind: z.literal('unanswered'),
    end: z.object({
      requestId: z.string(),
      key: z.string().optional(),
      keyId: z.string().optional(),
      status: z.number(),
      ending: z.enum(endings),
      details: z.string(),
      durationMs: z.number(),
    }),
  }),
  /** What a request used that the receiver admitted. This too goes only to a picker whose note asked for it. */
  z.object({
    kind: z.literal('used'),
    requestId: z.string(),
    tokens: z.number(),
    costMicros: z.string().regex(/^\d+$/),
  }),
]);

/** How a picker is set up, with a short text for each setting that pickers must agree on. */
const setup = z.object({ name: z.string(), release: z.string(), digests: z.record(z.string(), z.string()) });
export type Setup = z.output<typeof setup>;

const forRequester = z.discriminatedUnion('kind', [
  beat,
  z.object({
    kind: z.literal('status'),
    seed: z.number(),
    /** False while it starts, stops or stands aside. */
    isAvailable: z.boolean(),
    isStopping: z.boolean().optional(),
    /** With control, if there is one. */
    isInStep: z.boolean(),
    setup: setup.optional(),
    /** All that it may name to Envoy. */
    upstreams: z.record(z.string(), z.string()).readonly().optional(),
  }),
  z.object({
    kind: z.literal('demand'),
    peaks: z.array(z.object({ model: z.string(), priority: z.number(), slots: z.number(), ageMs: z.number() })),
  }),
  z.object({
    kind: z.literal('dispatch'),
    id,
    replicas: z.array(z.string()),
    prefill: z.string().optional(),
    cacheDecision: z.enum(cacheDecisions),
    cachedTokens: z.number(),
    wantsFirstToken: z.boolean(),
    /** No request waits, and the first replica is under half full. */
    isRoomy: z.boolean().optional(),
    charge: charge.optional(),
  }),
  z.object({ kind: z.literal('rejection'), id, reason: z.enum(['full', 'displaced', 'ttl', 'no_endpoint']) }),
]);

/** Most requests cross a line twice, and a compiled schema checks a message in a quarter of the time. */
export const toCoordinator = z.compile(forCoordinator, { strict: true });
export const toRequester = z.compile(forRequester, { strict: true });

export type ToCoordinator = z.output<typeof toCoordinator>;
export type ToRequester = z.output<typeof toRequester>;

export type Said<Kind extends (ToCoordinator | ToRequester)['kind']> = Extract<
  ToCoordinator | ToRequester,
  { kind: Kind }
>;

export type UnansweredEnd = Said<'unanswered'>['end'];
