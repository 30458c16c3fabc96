import type { Client, RequestShape } from './client.js';

/** More than the requests that any scenario has open at once. */
const connections = 32;

/**
 * Opens connections all the way to the engines, then sends `requests` more for the JIT. The loop is closed, so that a
 * cold contender cannot be swamped, and replies are cut short, so that thousands take seconds.
 */
export async function warmUp(client: Client, shape: RequestShape, requests = 0): Promise<void> {
  let left = requests;
  const sendInTurn = async (): Promise<void> => {
    do {
      const outcome = await client.send({ ...shape, tokens: 4 });
      if (outcome.kind === 'incomplete') throw new Error(`a reply was incomplete while warming up: ${outcome.problem}`);
    } while (left-- > 0);
  };
  await Promise.all(Array.from({ length: connections }, sendInTurn));
}
