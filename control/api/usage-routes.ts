import { z } from 'zod';
import { commaList } from '../../common/comma-list.js';
import { periodEndMs, periodName, toUnits } from '../../common/money.js';
import { AdminError } from '../errors.js';
import { path } from '../tenancy/scope.js';
import { usageReport } from '../usage/report.js';
import { term, time } from './inputs.js';
import type { Api, ApiParts } from './parts.js';
import * as shapes from './shapes.js';

const tags = ['usage'];

const reportQuery = z.strictObject({
  from: time.optional().describe("By default, the start of `to`'s month in UTC."),
  to: time.optional().describe('Not included. By default, the end of this month.'),
  by: z
    .string()
    .default('project,key,model')
    .transform(commaList)
    .pipe(z.array(z.enum(shapes.groupings)).max(20))
    .describe(`Any of ${shapes.groupings.join(', ')}, with commas.`),
  key: term.optional(),
  under: path.optional(),
  model: term.optional(),
});

export function usageRoutes(api: Api, { store, publisher }: ApiParts): void {
  api.get(
    '/usage',
    {
      schema: {
        tags,
        summary: 'Sum usage over a period.',
        querystring: reportQuery,
        response: shapes.answers(shapes.report),
      },
    },
    async ({ query }) => {
      await publisher.collectUsage();
      const {
        to = new Date(periodEndMs('month', Date.now())),
        from = new Date(periodName('month', to.getTime() - 1)),
      } = query;
      return usageReport(store.tables, { ...query, from, to });
    },
  );

  api.get(
    '/requests/:id',
    {
      schema: {
        tags,
        summary: 'Show what happened to one request.',
        params: z.object({ id: term }),
        response: shapes.answers(shapes.request),
      },
    },
    async ({ params }) => {
      await publisher.collectUsage();
      const [row] = await store.tables.usage.find([params.id.trim().toLowerCase()]);
      if (!row) {
        throw new AdminError(
          'not_found',
          "no request with that id is stored; one that the gateway refused is only in the picker's log, and old ones go after `store.retention`",
        );
      }
      const [key] = await store.tables.scopes.byIds([row.key_id]);
      return {
        ...row,
        at: row.at.toISOString(),
        key: key?.name ?? null,
        project: key?.path ?? null,
        retries: row.attempts === null ? null : Math.max(0, row.attempts - 1),
        estimated: row.is_estimated,
        units: toUnits(BigInt(row.cost_micros)),
      };
    },
  );
}
