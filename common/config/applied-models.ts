// Models from `llmgw-ctl apply`. They travel and are stored as they were written, since the config's keys never change meaning.
import { parseJson } from '../json.js';
import { model, namesOf } from './model-schema.js';
import type { ModelConfig } from './schema.js';

/** Undefined for an entry that only a newer release can read. */
export function readAppliedModel(written: string): ModelConfig | undefined {
  return model.safeParse(parseJson(written)).data;
}

/** An applied model takes the place of the file's, but for its `endpoints` and `provider`, and `routes` if it has none. A name that the file gives another model stays that one's. */
export function withApplied(inFile: readonly ModelConfig[], applied: readonly ModelConfig[]): ModelConfig[] {
  const models = new Map(inFile.map((one) => [one.name, one]));
  const owners = new Map(inFile.flatMap((one) => namesOf(one).map((name) => [name, one.name])));
  for (const one of applied) {
    const mayUse = (name: string): boolean => (owners.get(name) ?? one.name) === one.name;
    const { endpoints = [], provider, routes } = models.get(one.name) ?? {};
    if (mayUse(one.name))
      models.set(one.name, {
        ...one,
        aliases: one.aliases.filter(mayUse),
        adapters: one.adapters.filter(({ name }) => mayUse(name)),
        endpoints,
        provider,
        // They guard the file's endpoints too, of which the applied model knows nothing.
        routes: one.routes ?? routes,
      });
  }
  return [...models.values()];
}
