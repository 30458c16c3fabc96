// What must hold of a request on the replica that was chosen. Its key and the config may have changed while it waited.
import { recheck } from '../access/authenticate.js';
import type { Endpoint } from '../endpoints/endpoint.js';
import { findHostedTool } from '../openai/provider-fields.js';
import type { Refusal } from '../openai/refusal.js';
import { checkRoute, refusalFor } from './intake.js';
import type { ExchangeParts } from './parts.js';
import type { Pending } from './routing.js';

export function lastCheck(
  { fleet, tenancy }: ExchangeParts,
  { api, caller, model, headers, body, request }: Pending,
  endpoint: Endpoint,
): Refusal | undefined {
  const check = (name: string): Refusal | undefined => {
    const now = fleet.snapshot.models.get(name);
    return recheck(fleet.snapshot, tenancy, { headers, caller, model: name }) ?? (now && checkRoute(now, api));
  };
  const refusal = check(model.name);
  if (refusal) return refusal;
  // The client did not ask for this fallback, and its next try will pass it over.
  if (model.base === undefined && endpoint.model !== model.name && check(endpoint.model))
    return refusalFor({ kind: 'rejection', reason: 'no_endpoint' }, model.name, [model.name], fleet);
  return endpoint.engine === 'provider' ? findHostedTool(body, request, endpoint.forwardFields ?? []) : undefined;
}
