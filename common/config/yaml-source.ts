import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { messageOf, UserError } from '../errors.js';
import type { Path } from './finding.js';

const syntaxAdvice: Readonly<Record<string, string>> = {
  DUPLICATE_KEY: 'this key is already set above; keep one',
  MULTIPLE_DOCS: 'a second YAML document starts here; remove the `---`',
  TAB_AS_INDENT: 'YAML is indented with spaces; replace the tab',
};

function pasteAdvice(line: string): string | undefined {
  if (line.includes('\u00a0')) return 'this line has a non-breaking space; replace it with an ordinary one';
  return line.startsWith('```') ? "this line is Markdown's code fence; remove it" : undefined;
}

/** A parsed YAML file that can say on which line a key stands. */
export class YamlSource {
  readonly value: unknown;
  readonly #document: Document;
  readonly #lines = new LineCounter();

  constructor(
    readonly file: string,
    text: string,
  ) {
    // Pretty errors quote the offending line, which may hold a secret.
    this.#document = parseDocument(text.replace(/\r(?!\n)/g, '\n'), {
      schema: 'failsafe',
      customTags: ['null'],
      merge: true,
      prettyErrors: false,
      lineCounter: this.#lines,
    });
    const [error] = this.#document.errors;
    if (error) {
      const { line } = this.#lines.linePos(error.pos[0]);
      const advice = pasteAdvice(text.split(/\r\n?|\n/)[line - 1] ?? '') ?? syntaxAdvice[error.code];
      throw new UserError(`${file}:${line}: ${advice ?? `not valid YAML: ${error.message}`}`);
    }
    visit(this.#document, {
      Alias: (_, alias) => {
        if (alias.resolve(this.#document)) return;
        const { line } = this.#lines.linePos(alias.range?.[0] ?? 0);
        throw new UserError(`${file}:${line}: a value that starts with \`*\` must name an anchor above; else quote it`);
      },
    });
    try {
      this.value = this.#document.toJS({ maxAliasCount: 10_000 }) ?? {};
    } catch (cause) {
      throw new UserError(`${file}: not valid YAML: ${messageOf(cause)}`, { cause });
    }
  }

  /** The line of the deepest part of `path` that the file has. */
  lineOf(path: Path): number {
    let node: unknown = this.#document.contents;
    let offset = 0;
    for (const step of path) {
      if (isAlias(node)) node = node.resolve(this.#document);
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
      const item: unknown = isSeq(node) ? node.items[Number(step)] : pair?.key;
      if (!isNode(item)) break;
      offset = item.range?.[0] ?? offset;
      node = pair ? pair.value : item;
    }
    return Math.max(1, this.#lines.linePos(offset).line);
  }

  /** The paths in the file that match a pattern, in which `*` stands for any entry. */
  find(pattern: Path, value: unknown = this.value): Path[] {
    const [step, ...rest] = pattern;
    if (step === undefined) return [[]];
    if (typeof value !== 'object' || value === null) return [];
    return Object.entries(value)
      .filter(([key]) => step === '*' || key === String(step))
      .flatMap(([key, child]) => this.find(rest, child).map((path) => [key, ...path]));
  }
}
