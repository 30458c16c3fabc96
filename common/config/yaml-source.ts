import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { messageOf, UserError } from '../errors.js';
import type { Path } from './consistency.js';

const syntaxAdvice: Readonly<Record<string, string>> = {
  DUPLICATE_KEY: 'this key is already set above; keep one',
  MULTIPLE_DOCS: 'a second YAML document starts here; remove the `---`',
  TAB_AS_INDENT: 'YAML is indented with spaces; replace the tab',
};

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
    this.#document = parseDocument(text, {
      schema: 'failsafe',
      customTags: ['null'],
      merge: true,
      prettyErrors: false,
      lineCounter: this.#lines,
    });
    const [error] = this.#document.errors;
    if (error) {
      const advice = syntaxAdvice[error.code] ?? `not valid YAML: ${error.message}`;
      throw new UserError(`${file}:${this.#lines.linePos(error.pos[0]).line}: ${advice}`);
    }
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
