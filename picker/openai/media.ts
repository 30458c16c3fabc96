import type { Api } from '../../common/apis.js';
import { endOfValue } from './json-scan.js';
import { type Refusal, refuse } from './refusal.js';

/**
 * From the closing quote of a key whose string an engine may fetch, to that string's opening quote. Any letter may be escaped.
 * It looks back at the key, since a search for a quote is several times quicker than one for letters.
 */
const mediaKey = new RegExp(
  `"(?<=(${['url', 'data', 'image', 'video', 'audio'].map(anySpelling).join('|')})")\\s*:\\s*"`,
  'gi',
);

/** In Messages a tool call's arguments are an object, which an engine only prints. Elsewhere they are text. */
const mediaKeyOrArguments = new RegExp(`${mediaKey.source}|[{,]\\s*"input"\\s*:\\s*(?=\\{)`, 'gi');

/** Enough of a value to hold any scheme and host. */
const headLength = 2048;
const maxMedia = 10_000;

/** Engines fetch media URLs from inside the cluster. This refuses any in a JSON value whose host is not listed. */
export function findForeignMedia(json: Buffer, allowedHosts: readonly string[], api: Api): Refusal | undefined {
  // Inside a string a quote has a backslash before it, so text that only talks of such a key cannot match.
  const text = json.toString('latin1');
  const pattern = new RegExp(api === 'messages' || api === 'count_tokens' ? mediaKeyOrArguments : mediaKey);
  let count = 0;
  for (let match; (match = pattern.exec(text));) {
    const start = pattern.lastIndex;
    if (match[1] === undefined) {
      pattern.lastIndex = endOfValue(json, start);
      continue;
    }
    if (++count > maxMedia) return refuse(400, 'invalid_field', `A request may hold ${maxMedia} media.`);
    const [head = ''] = /^(?:[^"\\]|\\[^u]|\\u.{4})*/.exec(text.slice(start, start + headLength)) ?? [];
    if (!isAllowed(JSON.parse(`"${head}"`) as string, allowedHosts)) {
      const choices = ['inline', ...allowedHosts.map((host) => `from ${host}`)].join(' or ');
      return refuse(400, 'media_host_not_allowed', `Media must come ${choices}.`);
    }
  }
  return undefined;
}

function anySpelling(word: string): string {
  return word.replace(/./g, (letter) => `(?:${letter}|\\\\u00${letter.charCodeAt(0).toString(16)})`);
}

/** Matched as text, because URL parsers disagree on where the host of an odd URL ends. */
function isAllowed(value: string, allowedHosts: readonly string[]): boolean {
  const isInline = value.startsWith('data:') || /^[\w+/=-]*$/.test(value);
  const host = /^https?:\/\/([\w.-]+(?::\d+)?)(?:\/|$)/i.exec(value)?.[1]?.toLowerCase();
  return isInline || allowedHosts.some((allowed) => allowed.toLowerCase() === host);
}
