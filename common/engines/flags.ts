// Reading an engine's command line as the engine would.

/** `--max_num_seqs=8` gives `--max-num-seqs`: the engines take both spellings. Undefined for a value. */
export function flagNameOf(arg: string): string | undefined {
  return /^--?[a-z][\w-]*/i.exec(arg)?.[0].replaceAll('_', '-');
}

export function hasFlag(args: readonly string[], ...names: readonly string[]): boolean {
  return args.some((arg) => names.includes(flagNameOf(arg) ?? ''));
}

/** The value of the last of these flags. */
export function flagValue(args: readonly string[], ...names: readonly string[]): string | undefined {
  const at = args.findLastIndex((arg) => hasFlag([arg], ...names));
  return at < 0 ? undefined : (/=(.*)/.exec(args[at] ?? '')?.[1] ?? args[at + 1]);
}
