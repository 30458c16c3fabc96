import { crc32 } from 'node:zlib';

/**
 * Gives each model the key that chooses its coordinator. One decision may weigh a model against its fallbacks, so all the models
 * that fallbacks connect have the same key.
 */
export function coordinationKeys(fallbacks: ReadonlyMap<string, readonly string[]>): Map<string, number> {
  const parents = new Map<string, string>();
  const rootOf = (model: string): string => {
    for (let parent; (parent = parents.get(model)) !== undefined;) model = parent;
    return model;
  };
  for (const [model, others] of fallbacks) {
    for (const other of others) {
      // The first by name is the root, so that the order of the config does not matter.
      const [first = '', second = ''] = [rootOf(model), rootOf(other)].sort();
      if (first !== second) parents.set(second, first);
    }
  }
  return new Map([...fallbacks.keys()].map((model) => [model, crc32(rootOf(model)) | 0]));
}
