import type { Command } from 'commander';
import type { z } from 'zod';
import { model } from '../../common/config/model-schema.js';
import { profileErrors } from '../../common/config/profile-checks.js';
import * as is from '../../common/config/values.js';
import { checkYaml, readYamlText, yamlError } from '../../common/config/yaml-file.js';
import { YamlSource } from '../../common/config/yaml-source.js';
import type { TenancyDocument } from '../tenancy/apply.js';
import { groupName, label } from '../tenancy/scope.js';
import type { Context, Reply } from './context.js';
import { describeFields } from './describe.js';
import { describeChanges } from './models.js';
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
const document = is
  .mapping({ orgs: children(org), models: is.entries(model, 1000) })
  .refine(({ orgs, models }) => orgs.length + models.length > 0, 'must list `orgs` or `models`');

export function addApplyCommand(program: Command, context: Context): void {
  program
    .command('apply')
    .description(
      "Apply a YAML file's `models`, and bring the tenancy into line with its `orgs`. Each part is all or nothing.",
    )
    .requiredOption('-f, --file <file>', '- for standard input')
    .option('--dry-run', 'only show the difference')
    .option('--prune', "revoke and delete what the file's organisations hold beyond it")
    .action(async ({ file, dryRun = false, prune }: { file: string; dryRun?: boolean; prune?: boolean }) => {
      const source = new YamlSource(file, await readYamlText(file));
      const { orgs, models } = checkYaml(source, document);
      const findings = models.flatMap((one, i) =>
        [...profileErrors(one)].map(({ path, message }) => ({ path: ['models', i, ...path], message })),
      );
      if (findings.length > 0) throw yamlError(source, findings);

      // Models go first, so that keys can name them. They are sent as they were written.
      const client = await context.client();
      const [query, tenancy]: [{ dry_run: boolean }, TenancyDocument] = [{ dry_run: dryRun }, { orgs }];
      const written = { models: (source.value as { models?: unknown }).models };
      const ofModels =
        models.length > 0
          ? await client.call<Reply<'modelChanges'>>('PUT', '/models', { json: written, query })
          : undefined;
      const ofTenancy =
        orgs.length > 0
          ? await client.call<Reply<'applied'>>('POST', '/apply', {
              json: tenancy,
              query: { ...query, prune },
              isSlow: true,
            })
          : undefined;
      context.print({ changes: [], unlisted: 0, ...ofTenancy, models: ofModels?.changes ?? [] }, () =>
        [ofModels && describeChanges(ofModels, dryRun), ofTenancy && difference(ofTenancy, dryRun)]
          .filter(Boolean)
          .join('\n'),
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
