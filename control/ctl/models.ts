import type { Command } from 'commander';
import { integerFlag } from '../../common/cli.js';
import { maxReplicas } from '../../common/config/fleet-schema.js';
import { UserError } from '../../common/errors.js';
import { table } from '../../common/tables.js';
import { findModel } from '../catalog/find-model.js';
import type { Context, Reply } from './context.js';
import { describeFields } from './describe.js';
import { modelSheet, modelTable, replicaTable } from './fleet-tables.js';
import { follow, timeoutOption, type WaitFlags } from './progress.js';

export function addModelCommands(program: Command, context: Context): void {
  const models = program
    .command('models')
    .alias('model')
    .description('List, size and delete models. `apply` adds and changes them.');
  models
    .command('list', { isDefault: true })
    .description('List them, or show one.')
    .argument('[model]', 'its name or an alias')
    .action(async (name?: string) => {
      const all = await context.call<Reply<'model'>[]>('GET', '/models');
      const model = name === undefined ? undefined : findModel(all, name);
      context.print(model ?? all, () => (model ? modelSheet(model) : modelTable(all)));
    });
  models
    .command('delete')
    .description(
      'Delete an applied model, and drain its replicas. If the config file has one of its name, that counts again.',
    )
    .argument('<model>', "the model's name")
    .action((model: string) => context.run(['DELETE', '/models', { query: { model } }], describeChanges));

  program
    .command('replicas')
    .description('List the placed replicas.')
    .argument('[model]')
    .action(async (model?: string) => {
      // The nodes come first, or one that reports between the calls would seem to have no replicas.
      const nodes = await context.call<Reply<'node'>[]>('GET', '/nodes');
      const replicas = await context.call<Reply<'replica'>[]>('GET', '/replicas', { query: { model } });
      context.print(replicas, () => replicaTable(replicas, nodes));
    });

  program
    .command('scale')
    .description("Set a model's least number of replicas, until its scaling.min changes, and wait for them.")
    .argument('<model>', "the model's name")
    .argument('<replicas>', 'or `auto`, to leave it to its scaling again', (text) =>
      text === 'auto' ? text : integerFlag(0, maxReplicas)(text),
    )
    .option('--no-wait', 'return at once')
    .addOption(timeoutOption())
    .action(async (model: string, replicas: number | 'auto', flags: WaitFlags) => {
      const client = await context.client();
      if (replicas === 'auto') await client.call('DELETE', '/scale', { query: { model } });
      else await client.call('POST', '/scale', { json: { model, replicas } });
      const rollouts = await awaitRollouts(context, model, flags);
      context.print(rollouts[0], () => modelTable(rollouts));
    });

  addRolloutCommands(program.command('rollout').description('Follow and undo changes to profiles.'), context);
}

function addRolloutCommands(rollout: Command, context: Context): void {
  rollout
    .command('status', { isDefault: true })
    .description('Wait until a model, or every model, is as wanted. It fails if one is blocked or was rolled back.')
    .argument('[model]')
    .option('--no-wait', 'only show how it stands')
    .addOption(timeoutOption())
    .action(async (model: string | undefined, flags: WaitFlags) => {
      const rollouts = await awaitRollouts(context, model, flags);
      const history =
        model === undefined
          ? []
          : (rollouts[0]?.revisions ?? []).map((one) => ({
              ...one,
              number: String(one.number),
              profiles: one.profiles.join(','),
            }));
      context.print(model === undefined ? rollouts : rollouts[0], () =>
        `${modelTable(rollouts)}\n\n${table(history, '')}`.trim(),
      );
      const failed = rollouts.find(({ rolled_back }) => rolled_back !== null);
      if (failed && flags.wait)
        throw new UserError(`the rollout of ${failed.name} was rolled back: ${failed.rolled_back ?? ''}`);
    });
  rollout
    .command('undo')
    .description('Roll back to the last other revision that served in full.')
    .argument('<model>', "the model's name")
    .action((model: string) => context.run(['POST', '/rollouts/undo', { json: { model } }], describeChanges));
}

export async function awaitRollouts(
  context: Context,
  model: string | undefined,
  flags: WaitFlags,
): Promise<Reply<'rollout'>[]> {
  const client = await context.client();
  const look = (): Promise<Reply<'rollout'>[]> => client.call('GET', '/rollouts', { query: { model } });
  if (!flags.wait) return look();
  return follow(async () => {
    const result = await look();
    const open = result.filter(({ state }) => state !== 'complete');
    const stuck = open.find(({ state }) => state === 'blocked' || state === 'failing');
    return {
      result,
      isDone: open.length === 0,
      lines: open.map(
        ({ name, revision, up_to_date, wanted, ready, note }) =>
          `${name}: ${up_to_date} of ${wanted} at revision ${revision ?? 0}, ${ready} ready${note ? `; ${note}` : ''}`,
      ),
      obstacle:
        stuck &&
        `${stuck.name} is ${stuck.state}, and control keeps trying; see \`llmgw-ctl ${stuck.state === 'blocked' ? 'explain-placement' : 'logs'} ${stuck.name}\``,
    };
  }, flags);
}

export function describeChanges({ changes }: Reply<'modelChanges'>, isDryRun = false): string {
  if (changes.length === 0) return 'No model differs.';
  const lines = changes.map(({ model, fields }) => {
    const { from, to } = fields.entry ?? {};
    return `${from === null ? '+' : to === null ? '-' : '~'} model   ${model}  ${describeFields(fields)}`;
  });
  return [...lines, isDryRun ? 'No model was changed.' : '`llmgw-ctl rollout status` follows the replicas.'].join('\n');
}
