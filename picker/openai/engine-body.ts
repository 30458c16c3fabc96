import type { JsonValue } from '@bufbuild/protobuf';
import { isChatLike } from './api-fields.js';
import { steersEngine } from './engine-fields.js';
import { hasByteOrderMark, scanObject, valueOf } from './json-scan.js';
import type { InferenceRequest } from './request.js';
import { type Edits, splice, splicedPieces } from './splice.js';

export interface BodyPolicy {
  /** The name under which the engine knows the model. */
  readonly servedModel: string;
  readonly usage: 'as-asked' | 'final' | 'continuous';
  /** Engine fields that the operator lets clients set. */
  readonly forwardFields: readonly string[];
  /** The gateway's own. One that is null is removed, and one that is undefined is left alone. */
  readonly fields?: Readonly<Record<string, JsonValue | undefined>>;
}

export function engineBody(body: Buffer, request: InferenceRequest, policy: BodyPolicy): Buffer {
  const pieces = editedBody(body, request, policy);
  return pieces ? Buffer.concat(pieces) : body;
}

/** The pieces of the body that the engine gets, or undefined if the client's can go as it is. */
export function editedBody(body: Buffer, request: InferenceRequest, policy: BodyPolicy): Buffer[] | undefined {
  const edits = new Map<string, Buffer | string | null>();
  const isForbidden = (key: string): boolean => steersEngine(key) && !policy.forwardFields.includes(key);
  const field = (key: string): Buffer | undefined => {
    const member = request.members.find((candidate) => candidate.key === key);
    return member && valueOf(body, member);
  };

  if (request.model !== policy.servedModel) edits.set('model', JSON.stringify(policy.servedModel));
  for (const { key } of request.members) if (isForbidden(key)) edits.set(key, null);
  for (const [key, value] of Object.entries(policy.fields ?? {}))
    if (value !== undefined) edits.set(key, value === null ? null : JSON.stringify(value));

  const templateArguments = field('chat_template_kwargs');
  if (templateArguments && isForbidden('chat_template')) {
    edits.set('chat_template_kwargs', editObject(templateArguments, new Map([['chat_template', null]])));
  }

  // Engines refuse `stream_options` on a request that is not streamed.
  const hasOptions = request.streamed && isChatLike(request.api);
  if (hasOptions && policy.usage !== 'as-asked' && (!request.wantsUsage || policy.usage === 'continuous')) {
    const options = new Map([['include_usage', 'true']]);
    if (policy.usage === 'continuous') options.set('continuous_usage_stats', 'true');
    edits.set('stream_options', editObject(field('stream_options'), options));
  }

  return edits.size > 0 || hasByteOrderMark(body) ? splicedPieces(body, request.members, edits) : undefined;
}

/** An absent or null object counts as an empty one. */
function editObject(object: Buffer = Buffer.from('{}'), edits: Edits): Buffer {
  const scan = scanObject(object);
  return splice(object, scan.kind === 'object' ? scan.members : [], edits);
}
