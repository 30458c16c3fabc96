import type { IncomingMessage } from 'node:http';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { storeIdPattern } from '../../common/term.js';
import { AdminError } from '../errors.js';
import { restore } from '../tenancy/restore.js';
import { flag } from './inputs.js';
import type { Api, ApiParts } from './parts.js';
import * as shapes from './shapes.js';

const tags = ['administration'];
const mediaType = 'application/x-ndjson';
const maxLineLength = 256 * 2 ** 20;

/** Both hold a transaction while they stream, which on the embedded store holds up everything else. */
const silenceLimitMs = 60_000;

export function backupRoutes(api: Api, { store, publisher, fleet, lineage }: ApiParts): void {
  /** Call `awaitNodes` first. An inherited store's nodes have not been able to report, and a round must know to wait for them. */
  const admitInherited = async (): Promise<void> => {
    await fleet.reconciler.runRound();
    await lineage.load();
  };

  api.get(
    '/backup',
    {
      schema: {
        tags,
        summary: 'Stream the tenancy, usage, audit entries and what is wanted of the fleet, as of one moment.',
        produces: [mediaType],
      },
    },
    async ({ actor, socket }, reply) => {
      await publisher.collectUsage();
      await store.tables.audit.add([{ actor, action: 'store.backup', target: store.name }]);
      socket.setTimeout(silenceLimitMs, () => socket.destroy());
      const lines = new PassThrough();
      store
        .read(({ backups }) => pipeline(backups.dump(), lines))
        .catch((error: unknown) => lines.destroy(error as Error));
      return reply.type(mediaType).send(lines);
    },
  );

  api.addContentTypeParser(mediaType, (_request, _payload, done) => done(null));
  api.post(
    '/restore',
    {
      schema: {
        tags,
        summary: `Replace the store's contents with a backup, sent as ${mediaType}, in one transaction.`,
        querystring: z.strictObject({ replace: flag.describe('Needed unless the store is empty.') }),
        response: shapes.answers(shapes.restored.extend(shapes.warned.shape)),
      },
    },
    async ({ actor, query, raw, socket }) => {
      socket.setTimeout(silenceLimitMs, () => socket.destroy());
      const { rows, version, warnings } = await restore(store, actor, linesOf(raw), query.replace);
      fleet.watch.awaitNodes();
      await Promise.all([fleet.inventory.load(), fleet.deployments.load()]);
      await fleet.profiles.load();
      await admitInherited();
      const strangers = lineage.foreignStores.map(
        (id) =>
          `the backup does not name ${id}, whose pickers or agents stay refused; to let them in, run \`llmgw-ctl inherit ${id}\``,
      );
      return { rows, warnings: [...warnings, ...strangers, ...(await publisher.publish(version))] };
    },
  );

  const named = z.strictObject({
    store_id: z.string().regex(storeIdPattern, "expected a store's id, as `llmgw-ctl status` shows it"),
  });
  api.post(
    '/inherit',
    {
      schema: {
        tags,
        summary:
          "Take on another store's pickers and agents, without its contents. The pickers drop that store's keys.",
        body: named,
        response: shapes.answers(named),
      },
    },
    async ({ actor, body }) => {
      await store.write(async ({ storeIds, audit }) => {
        await storeIds.inherit(body.store_id);
        await audit.add([{ actor, action: 'store.inherit', target: body.store_id }]);
      });
      fleet.watch.awaitNodes();
      await admitInherited();
      return body;
    },
  );
}

async function* linesOf(request: IncomingMessage): AsyncGenerator<string> {
  let rest = '';
  // Left open on an error, so that the reply can still be sent.
  for await (const text of request.setEncoding('utf8').iterator({ destroyOnReturn: false }) as AsyncIterable<string>) {
    const [first = '', ...others] = text.split('\n');
    const lines = [rest + first, ...others];
    rest = lines.pop() ?? '';
    if (rest.length > maxLineLength) throw new AdminError('invalid_request', 'this is not a backup of llmgw');
    yield* lines;
  }
  if (rest !== '') yield rest;
}
