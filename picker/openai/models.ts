import { suggest } from '../../common/suggest.js';
import { type Caller, mayUse } from '../access/caller.js';
import type { Model, Snapshot } from '../endpoints/snapshot.js';
import { quoted, type Refusal, refuse } from './refusal.js';

/** The model that a name or an alias stands for, if the caller may use it. */
export function resolveModel(snapshot: Snapshot, caller: Caller, name: string): Model | Refusal {
  const model = snapshot.models.get(name);
  if (!model) {
    const advice = suggest(name.slice(0, 256), usableNames(snapshot, caller));
    return refuse(404, 'model_not_found', `Unknown model ${quoted(name)}; ${advice}`, 'model');
  }
  return mayUse(caller, model) ? model : notAllowed(name);
}

export function notAllowed(name: string): Refusal {
  return refuse(403, 'model_not_allowed', `This key may not use the model ${quoted(name)}.`, 'model');
}

export function modelList(snapshot: Snapshot, caller: Caller): object {
  return { object: 'list', data: usableNames(snapshot, caller).map((name) => modelEntry(snapshot, name)) };
}

export function modelEntry(snapshot: Snapshot, name: string): object {
  return { id: name, object: 'model', created: Math.floor(snapshot.builtAt.getTime() / 1000), owned_by: 'llmgw' };
}

export function usableNames({ models }: Snapshot, caller: Caller): string[] {
  return [...models].flatMap(([name, model]) => (mayUse(caller, model) ? name : []));
}
