import { expect, test } from 'vitest';
import { readAppliedModel, withApplied } from './applied-models.js';

const modelWith = (routes?: string[]) => readAppliedModel(JSON.stringify({ name: 'm', routes }));

test.each([
  [undefined, ['/v1/rerank']],
  [['/v1/embeddings'], ['/v1/embeddings']],
])("an applied model with the routes %j, over the file's, has %j", (applied, routes) => {
  expect(withApplied([modelWith(['/v1/rerank'])], [modelWith(applied)])).toMatchObject([{ name: 'm', routes }]);
});
