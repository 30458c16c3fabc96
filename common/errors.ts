/** A failure that whoever runs the command can fix. Its message names the thing, the cause and the fix. */
export class UserError extends Error {
  override readonly name = 'UserError';
}

/** Something that is needed is down, and the same command may work later. */
export class UnavailableError extends UserError {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}
