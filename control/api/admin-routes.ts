import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { version as release } from '../../common/package.js';
import { staffRoles } from '../../common/staff-roles.js';
import { label } from '../tenancy/scope.js';
import { term, time } from './inputs.js';
import type { Api, ApiParts } from './parts.js';
import * as shapes from './shapes.js';

const tags = ['administration'];

/** The status is wanted most when the database is down or frozen. */
const storeWaitMs = 3000;

const auditQuery = z.strictObject({
  limit: z.coerce.number().pipe(z.int().min(1).max(10_000)).default(100),
  before: z.coerce.number().pipe(z.int().min(1)).optional().describe("An entry's id, for the next page."),
  since: time.optional(),
  actor: term.optional(),
  target: term.optional().describe('An id, or a path with all that is below it.'),
});

export function adminRoutes(api: Api, { store, tokens, roster, election, lineage, standbys }: ApiParts): void {
  api.get(
    '/status',
    {
      schema: {
        tags,
        summary: 'Show the leader, its standbys, the store and the connected pickers.',
        response: shapes.answers(shapes.status),
      },
    },
    async () => ({
      release,
      leader: election.leader,
      epoch: election.epoch,
      store: store.name,
      store_id: lineage.storeId,
      tenancy_version: await Promise.race([
        store.tables.scopes.version().catch(() => null),
        sleep(storeWaitMs, null, { ref: false }),
      ]),
      foreign_stores: lineage.foreignStores,
      standbys: standbys.present.map(({ id, release, differsIn }) => ({ id, release, differs_in: differsIn })),
      missing_pickers: roster.missingIds,
      pickers: roster.sessions.map(({ id, release, appliedVersion }) => ({
        id,
        release,
        tenancy_version: appliedVersion < 0 ? null : appliedVersion,
      })),
    }),
  );

  api.get(
    '/audit',
    {
      schema: {
        tags,
        summary: 'List administrative changes, newest first.',
        querystring: auditQuery,
        response: shapes.answers(z.array(shapes.auditEntry)),
      },
    },
    async ({ query }) =>
      (await store.tables.audit.list(query)).map((entry) => ({
        ...entry,
        id: Number(entry.id),
        at: entry.at.toISOString(),
      })),
  );

  api.get(
    '/tokens',
    {
      schema: {
        tags,
        summary: "List the named admin tokens, and other controls' root tokens.",
        response: shapes.answers(z.array(shapes.token)),
      },
    },
    async () =>
      (await tokens.list()).map(({ name, roles, created_at }) => ({
        name,
        roles,
        created_at: created_at.toISOString(),
      })),
  );

  const named = z.strictObject({ name: label });
  api.post(
    '/tokens',
    {
      schema: {
        tags,
        summary: 'Create an admin token, which is shown only in this reply.',
        body: named.extend({ roles: z.array(z.enum(staffRoles)).min(1).max(4).default(['admin']) }),
        response: shapes.answers(z.object({ name: z.string(), token: z.string() })),
      },
    },
    async ({ actor, body: { name, roles } }) => ({ name, token: await tokens.create(actor, name, roles) }),
  );

  api.delete(
    '/tokens',
    {
      schema: {
        tags,
        summary: 'Revoke an admin token.',
        querystring: named,
        response: shapes.answers(z.object({ name: z.string() })),
      },
    },
    ({ actor, query: { name } }) => tokens.revoke(actor, name).then(() => ({ name })),
  );
}
