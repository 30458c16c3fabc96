// The kinds of request that an engine serves.

/** The only paths that reach an engine, all by POST. */
export const inferencePaths = {
  '/v1/chat/completions': 'chat',
  '/v1/completions': 'completions',
  '/v1/embeddings': 'embeddings',
  '/v1/responses': 'responses',
  '/v1/messages': 'messages',
  '/v1/messages/count_tokens': 'count_tokens',
  '/v1/rerank': 'rerank',
} as const;

export type Api = (typeof inferencePaths)[keyof typeof inferencePaths];

export function pathOfApi(api: Api): string {
  return Object.entries(inferencePaths).find(([, one]) => one === api)?.[0] ?? '';
}

export function servesApi({ routes }: { readonly routes?: readonly string[] }, api: Api): boolean {
  return routes?.includes(pathOfApi(api)) ?? true;
}

/** Whether its reply has tokens to pay for. */
export function generates(api: string): boolean {
  return !['embeddings', 'rerank', 'count_tokens'].includes(api);
}
