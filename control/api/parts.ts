import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Config } from '../../common/config/schema.js';
import type { Logger } from '../../common/logging.js';
import type { Entrance } from '../accounts/entrance.js';
import type { AdminTokens } from '../accounts/tokens.js';
import type { User } from '../accounts/user.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Election } from '../election/election.js';
import type { Lineage } from '../election/lineage.js';
import type { Standbys } from '../election/standbys.js';
import type { Fleet } from '../fleet/services.js';
import type { Publisher } from '../link/publisher.js';
import type { Roster } from '../link/roster.js';
import type { ControlMetrics } from '../metrics.js';
import type { Store } from '../store/store.js';
import type { Tenancy } from '../tenancy/tenancy.js';
import type { History } from '../usage/history.js';

export interface ApiParts {
  /** As at the start, with the addresses in use. */
  readonly config: Config;
  readonly catalog: Catalog;
  readonly store: Store;
  readonly election: Election;
  readonly lineage: Lineage;
  readonly standbys: Standbys;
  readonly tenancy: Tenancy;
  readonly fleet: Fleet;
  readonly tokens: AdminTokens;
  readonly entrance: Entrance;
  readonly history: History;
  readonly publisher: Publisher;
  readonly roster: Roster;
  readonly metrics: ControlMetrics;
  readonly log: Logger;
}

export type Api = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

declare module 'fastify' {
  interface FastifyRequest {
    /** The name of the token that came with it, or the address of the person. */
    actor: string;
    user?: User;
  }
}
