import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { codeOf, messageOf, UserError } from '../errors.js';
import { type Finding, findErrors, findWarnings, type Path } from './consistency.js';
import { type Config, configSchema, inactiveKeys } from './schema.js';
import { YamlSource } from './yaml-source.js';

const maxFileBytes = 16 * 2 ** 20;
const maxReportedErrors = 20;

export interface LoadedConfig {
  readonly config: Config;
  /** Each as `file:line: warning: …`. */
  readonly warnings: readonly string[];
  /** Throws the findings, if there are any, in the form of every other config error. */
  reject(findings: readonly Finding[]): void;
}

export async function loadConfig(file: string): Promise<LoadedConfig> {
  return parseConfig(file, await readConfigText(file));
}

export async function readConfigText(file: string): Promise<string> {
  let bytes: Buffer;
  try {
    if ((await stat(file)).size > maxFileBytes) throw new Error('it is larger than 16 MiB');
    bytes = await readFile(file);
  } catch (cause) {
    const reason = codeOf(cause) === 'ENOENT' ? 'no such file' : messageOf(cause);
    throw new UserError(`${file}: cannot read the config: ${reason}`, { cause });
  }
  // Windows tools write UTF-16, always with a byte-order mark. The decoder drops the mark, UTF-8's too.
  const mark = bytes.toString('hex', 0, 2);
  return new TextDecoder(mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8').decode(bytes);
}

/** Throws one `UserError` with a `file:line: cause; fix` line for each problem. */
export function parseConfig(file: string, text: string, overrides: Partial<Config> = {}): LoadedConfig {
  const source = new YamlSource(file, text);
  const parsed = configSchema.safeParse(source.value);
  if (!parsed.success) {
    throw configError(
      source,
      parsed.error.issues.flatMap((issue) => explain(issue, source)),
    );
  }
  const config = { ...parsed.data, ...overrides };
  const reject = (findings: readonly Finding[]): void => {
    if (findings.length > 0) throw configError(source, findings);
  };
  reject(findErrors(config));
  resolveTlsPaths(config, dirname(file));

  const inactive = inactiveKeys.flatMap((pattern) =>
    source
      .find(pattern.split('.'))
      .slice(0, 1)
      .map((path) => ({ path, message: `\`${pattern}\` has no effect in this version` })),
  );
  return { config, reject, warnings: render(source, [...findWarnings(config), ...inactive], 'warning: ') };
}

function explain(issue: z.core.$ZodIssue, source: YamlSource): Finding[] {
  const { path } = issue;
  if (issue.code === 'unrecognized_keys') {
    const advice = issue.message.split('\n');
    return issue.keys.map((key, i) => {
      // Without its space, `api_key:SECRET` is one key, which must not be repeated.
      const [name = '', value] = key.split(/[:=\s]/, 2);
      const fix = value === undefined ? `\`; ${advice[i] ?? ''}` : `…\`; write \`${name}: VALUE\`, with a space`;
      return { path: [...path, key], message: `unknown key \`${name}${fix}` };
    });
  }
  const isMissing = source.find(path).length === 0;
  return [{ path, message: `${describe(path)} ${isMissing ? `is missing; it ${issue.message}` : issue.message}` }];
}

function describe(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return path.length === 0 ? 'the file' : `\`${steps.join('').slice(1)}\``;
}

function render(source: YamlSource, findings: readonly Finding[], prefix = ''): string[] {
  return findings
    .map(({ path, message }) => ({ line: source.lineOf(path), message }))
    .sort((a, b) => a.line - b.line)
    .map(({ line, message }) => `${source.file}:${line}: ${prefix}${message}`);
}

function configError(source: YamlSource, findings: readonly Finding[]): UserError {
  const lines = render(source, findings.slice(0, maxReportedErrors));
  if (findings.length > lines.length) lines.push(`${source.file}: and ${findings.length - lines.length} more`);
  return new UserError(lines.join('\n'));
}

/** Paths in a config are relative to the file, not to wherever the command happens to run. */
function resolveTlsPaths({ gateway, envoy, picker }: Config, folder: string): void {
  for (const files of [gateway.tls, envoy.tls, picker.tls]) {
    if (!files) continue;
    Object.assign(files, Object.fromEntries(Object.entries(files).map(([key, path]) => [key, resolve(folder, path)])));
  }
}
