import type { Command } from 'commander';
import { integerFlag } from '../../common/cli.js';
import { staffRoles } from '../../common/staff-roles.js';
import { table } from '../../common/tables.js';
import type { Context, Reply } from './context.js';
import { describeFields } from './describe.js';
import { addStatusCommand } from './status.js';
import { rolesFlag } from './users.js';
import { momentFlag } from './values.js';

export function addAdminCommands(program: Command, context: Context): void {
  program
    .command('audit')
    .description('List administrative changes, newest first.')
    .option('--limit <n>', 'how many', integerFlag(1, 10_000), 100)
    .option('--before <id>', 'only those before this entry', integerFlag(1, Number.MAX_SAFE_INTEGER))
    .option('--since <when>', 'a date, a time, or a duration ago such as 7d', momentFlag(-1))
    .option('--actor <name>', 'only those made with this token, or by this person')
    .option('--target <id or path>', 'only those to this key, or to this group and what is in it')
    .action((query: Record<string, string | number>) =>
      context.run<Reply<'auditEntry'>[]>(['GET', '/audit', { query }], (entries) =>
        table(
          entries.map(({ id, at, actor, action, target, details }) => ({
            id: String(id),
            at,
            actor,
            action,
            target,
            change: describeFields(details),
          })),
          'There are no entries.',
        ),
      ),
    );

  addStatusCommand(program, context);

  const tokens = program.command('tokens').description("Manage admin tokens. The audit log shows a token's name.");
  tokens
    .command('list', { isDefault: true })
    .description('List them.')
    .action(() =>
      context.run<Reply<'token'>[]>(['GET', '/tokens'], (rows) =>
        table(
          rows.map((row) => ({ ...row, roles: row.roles.join(', ') })),
          'There is only the root token.',
        ),
      ),
    );
  tokens
    .command('create')
    .description('Create one, for LLMGW_ADMIN_TOKEN. It is shown only once.')
    .argument('<name>')
    .option('--roles <a,b>', `any of ${staffRoles.join(', ')} (default: admin)`, rolesFlag)
    .action((name: string, { roles }: { roles?: string[] }) =>
      context.run<{ token: string }>(
        ['POST', '/tokens', { json: { name, roles } }],
        ({ token }) => `This is the only time that the token is shown:\n${token}`,
      ),
    );
  tokens
    .command('revoke')
    .description('Revoke one.')
    .argument('<name>')
    .action((name: string) => context.run(['DELETE', '/tokens', { query: { name } }], () => 'Revoked.'));
}
