import type { Command } from 'commander';
import { firstFew } from '../../common/first-few.js';
import { sheet, table } from '../../common/tables.js';
import { foreignStoreFix } from '../election/lineage.js';
import { holdNotes } from '../reconcile/hold.js';
import type { AdminClient } from './client.js';
import type { Context, Reply } from './context.js';

/** During an upgrade the leader may be older than this command, and give less. */
export async function readStatus(client: Pick<AdminClient, 'call'>): Promise<Reply<'status'>> {
  type Later = 'foreign_stores' | 'standbys';
  const status = await client.call<Omit<Reply<'status'>, Later> & Partial<Reply<'status'>>>('GET', '/status');
  return { ...status, foreign_stores: status.foreign_stores ?? [], standbys: status.standbys ?? [] };
}

export function addStatusCommand(program: Command, context: Context): void {
  program
    .command('status')
    .description(
      'Show the leader, its standbys, the store, whether placement is frozen, the silent nodes and the pickers.',
    )
    .action(async () => {
      const status = await readStatus(context);
      const { frozen, nodes } = await context.call<Reply<'overview'>>('GET', '/fleet');
      const idsOf = (wanted: Reply<'node'>['state']): string[] =>
        nodes.flatMap(({ id, state }) => (state === wanted ? id : []));
      const [unreachable, lost] = [idsOf('unreachable'), idsOf('lost')];
      context.print({ ...status, frozen, unreachable_nodes: unreachable, lost_nodes: lost }, () => {
        const { pickers, missing_pickers, standbys, foreign_stores, ...control } = status;
        const about = sheet({
          ...control,
          epoch: String(control.epoch),
          tenancy_version: control.tenancy_version ?? 'unknown: the store does not answer',
          foreign_stores: foreign_stores.map((id) => `${id} (${foreignStoreFix(id)})`).join(', '),
          standbys: standbys.map(describeStandby).join(', '),
          placement: frozen ? `frozen (${frozen}): ${holdNotes[frozen]}` : 'goes on',
          nodes: `${nodes.length - unreachable.length - lost.length} of ${nodes.length} report`,
          unreachable_nodes: firstFew(unreachable, 10),
          lost_nodes: firstFew(lost, 10),
          missing_pickers: missing_pickers.join(', '),
        });
        const rows = pickers.map(({ id, ...rest }) => ({ picker: id, ...rest }));
        return `${about}\n\n${table(rows, 'No picker is connected.')}`;
      });
    });
}

function describeStandby({ id, differs_in }: Reply<'status'>['standbys'][number]): string {
  return differs_in.length > 0 ? `${id} (its config differs in ${differs_in.join(', ')})` : id;
}
