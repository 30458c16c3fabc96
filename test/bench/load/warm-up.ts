import type { Client, RequestShape } from './client.js';
import { requireWhole } from './reply-checks.js';

/** More than the requests that any scenario has open at once. */
const connections = 32;

/**
 * Opens connections all the way to the engines, then sends `requests` more for the JIT. The loop is closed, so that a
 * cold contender cannot be swamped, and prompts and replies are cut short, so that thousands take seconds.
 */
export async function warmUp(client: Client, shape: RequestShape, requests = 0): Promise<void> {
  const embeddings = shape.embeddings && { inputs: 1, dimensions: 8 };
  const brief = { ...shape, promptBytes: Math.min(shape.promptBytes, 2048), tokens: 4, embeddings };
  let left = requests;
  const sendInTurn = async (): Promise<void> => {
    do {
      requireWhole([await client.send(brief)]);
    } while (left-- > 0);
  };
  await Promise.all(Array.from({ length: connections }, sendInTurn));
}
