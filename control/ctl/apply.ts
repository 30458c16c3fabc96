import type { Command } from 'commander';
import type { z } from 'zod';
import * as is from '../../common/config/values.js';
import { checkYaml, readYamlText } from '../../common/config/yaml-file.js';
import { YamlSource } from '../../common/config/yaml-source.js';
import type { TenancyDocument } from '../tenancy/apply.js';
import { groupName, label } from '../tenancy/scope.js';
import type { Context, Reply } from './context.js';
import { describeFields } from './describe.js';
import { moment, written } from './values.js';

const maxEntries = 100_000;
const settings = is.mapping(written).partial().shape;

/** Names are what entries are matched by, so each must be alone among its siblings. */
function children<Entry extends z.ZodType<{ name: string; budget?: number; period?: string }>>(
  entry: Entry,
): z.ZodType<z.output<Entry>[]> {
  return is.entries(entry, maxEntries).superRefine((entries, context) => {
    const names = new Set<string>();
    for (const [i, { name, budget, period }] of entries.entries()) {
      if (names.has(name))
        context.addIssue({ code: 'custom', path: [i, 'name'], message: 'is already listed above; keep one' });
      if (period && budget === undefined)
        context.addIssue({ code: 'custom', path: [i, 'period'], message: 'belongs to a budget; give `budget` too' });
      names.add(name);
    }
  });
}

const key = is.mapping({ name: label, ...settings, sha256: is.sha256.optional(), expires_at: moment.optional() });
const project = is.mapping({ name: groupName, ...settings, keys: children(key) });
const team = is.mapping({ name: groupName, ...settings, projects: children(project) });
const org = is.mapping({ name: groupName, ...settings, teams: children(team) });
const document = is.mapping({
  orgs: children(org).refine(({ length }) => length > 0, 'must list at least one organisation'),
});

export function addApplyCommand(program: Command, context: Context): void {
  program
    .command('apply')
    .description('Bring organisations, teams, projects and keys into line with a YAML file, all at once or not at all.')
    .requiredOption('-f, --file <file>', 'the tenancy; - for standard input')
    .option('--dry-run', 'only show the difference')
    .option('--prune', "revoke and delete what the file's organisations hold beyond it")
    .action(async ({ file, dryRun = false, prune }: { file: string; dryRun?: boolean; prune?: boolean }) => {
      const json: TenancyDocument = checkYaml(
        new YamlSource(file, await readYamlText(file === '-' ? '/dev/stdin' : file)),
        document,
      );
      await context.run<Reply<'applied'>>(['POST', '/apply', { json, query: { dry_run: dryRun, prune } }], (applied) =>
        difference(applied, dryRun),
      );
    });
}

function difference({ changes, unlisted }: Reply<'applied'>, isDryRun: boolean): string {
  const signs: Record<string, string> = { create: '+', revoke: '-', delete: '-' };
  const lines = changes.map(({ action, target, fields }) => {
    const [kind = '', verb = ''] = action.split('.');
    return `${signs[verb] ?? '~'} ${kind.padEnd(7)} ${target}  ${verb === 'rotate' ? 'a new secret ' : ''}${describeFields(fields)}`.trimEnd();
  });
  const secrets = changes.flatMap(({ target, key }) => (key ? `${key}  ${target}` : []));
  return [
    ...lines,
    changes.length === 0
      ? 'Nothing differs.'
      : `Changes ${isDryRun ? 'that would be made' : 'made'}: ${changes.length}.`,
    ...(unlisted > 0 ? [`Keys and groups that the file does not list: ${unlisted}. --prune would remove them.`] : []),
    ...(secrets.length > 0 ? ['', 'This is the only time that the new keys are shown:', ...secrets] : []),
  ].join('\n');
}
