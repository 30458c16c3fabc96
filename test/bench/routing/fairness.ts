import { seededRandom } from '../../../common/random.js';
import { type Pickers, VirtualGateway } from '../../harness/virtual-gateway.js';
import { ticket } from '../../harness/virtual-picker.js';

interface Tenant {
  readonly clients: number;
  readonly promptTokens: number;
  readonly outputTokens: number;
  /** What it sends as `max_tokens`, if not the reply's true length. */
  readonly cap?: number | 'none';
  readonly pins?: boolean;
}

const modest: Tenant = { clients: 200, promptTokens: 400, outputTokens: 100 };

/** Each is set against the modest tenant, in the same band. */
export const greedyTenants: Record<string, Tenant> = {
  'ten times the requests': { ...modest, clients: 2000 },
  'ten times the tokens': { ...modest, promptTokens: 4000, outputTokens: 1000 },
  'ten times the output, with no cap': { ...modest, outputTokens: 1000, cap: 'none' },
  'a cap far above its replies': { ...modest, cap: 8000 },
  'its requests pinned to each replica': { ...modest, pins: true },
};

/** The greedy tenant's tokens over the modest one's, on virtual time, once both have a backlog. */
export function measureShares(greedy: Tenant, pickers?: Pickers): number {
  const router = { admission: { queue_ttl: '50m' } };
  const gateway = new VirtualGateway({ replicas: 2, engine: { blockSize: 128 }, router, pickers });
  const random = seededRandom(1);
  const tokens = { greedy: 0, modest: 0 };
  for (const [tenant, shape] of [
    ['greedy', greedy],
    ['modest', modest],
  ] as const) {
    const send = (pinnedReplica?: string): void => {
      const promptTokens = Math.ceil(shape.promptTokens * (0.5 + random()));
      const outputTokens = Math.ceil(shape.outputTokens * (0.5 + random()));
      const maxOutputTokens = shape.cap === 'none' ? undefined : (shape.cap ?? outputTokens);
      gateway.send(ticket({ tenant, promptTokens, maxOutputTokens, pinnedReplica }), { outputTokens }, ({ kind }) => {
        if (kind === 'served') tokens[tenant] += promptTokens + outputTokens;
        send(pinnedReplica);
      });
    };
    for (let i = 0; i < shape.clients; i++) send(shape.pins ? `r${i % 2}` : undefined);
  }
  // The first to arrive filled the engines before there was any backlog.
  gateway.clock.advance(30_000);
  Object.assign(tokens, { greedy: 0, modest: 0 });
  gateway.clock.advance(300_000);
  return tokens.greedy / tokens.modest;
}
