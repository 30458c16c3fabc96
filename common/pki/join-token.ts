import { randomBytes } from 'node:crypto';

export interface JoinToken {
  readonly nodeId: string;
  /** Of the authority's key. It lets a new node know control before it gives the token away. */
  readonly fingerprint: string;
}

export function generateJoinToken({ nodeId, fingerprint }: JoinToken): string {
  return `llmgw-join:${nodeId}:${fingerprint}:${randomBytes(24).toString('base64url')}`;
}

export function readJoinToken(text: string): JoinToken | undefined {
  const [, nodeId, fingerprint] = /^llmgw-join:([\w.-]{1,63}):([\w-]{43}):[\w-]{32}$/.exec(text) ?? [];
  return nodeId && fingerprint ? { nodeId, fingerprint } : undefined;
}
