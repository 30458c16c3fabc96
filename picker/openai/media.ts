import { type Refusal, refuse } from './refusal.js';

/** Engines fetch media URLs from inside the cluster. This refuses any in `messages` whose host is not listed. */
export function findForeignMedia(messages: Buffer, allowedHosts: readonly string[]): Refusal | undefined {
  // `messages` is valid JSON, so hopping from quote to quote meets every key, repeated ones too.
  const text = messages.toString();
  for (let at = text.indexOf('"'); at !== -1;) {
    const end = endOfString(text, at);
    const valueStart = afterColon(text, end);
    if (valueStart !== undefined && isUrlKey(text.slice(at, end))) {
      const url = JSON.parse(text.slice(valueStart, endOfString(text, valueStart))) as string;
      if (!isAllowed(url, allowedHosts)) {
        const choices = ['as a `data:` URL', ...allowedHosts.map((host) => `from ${host}`)].join(' or ');
        return refuse(400, 'media_host_not_allowed', `Media must come ${choices}.`, 'messages');
      }
    }
    at = text.indexOf('"', end);
  }
  return undefined;
}

function endOfString(text: string, openingQuote: number): number {
  let at = openingQuote + 1;
  while (text[at] !== '"') at += text[at] === '\\' ? 2 : 1;
  return at + 1;
}

const colonThenString = /\s*:\s*(?=")/y;

function afterColon(text: string, at: number): number | undefined {
  colonThenString.lastIndex = at;
  return colonThenString.test(text) ? colonThenString.lastIndex : undefined;
}

function isUrlKey(json: string): boolean {
  return /(^|_)url$/.test(JSON.parse(json) as string);
}

/** Matched as text, because URL parsers disagree on where the host of an odd URL ends. */
function isAllowed(url: string, allowedHosts: readonly string[]): boolean {
  if (url.startsWith('data:')) return true;
  const host = /^https?:\/\/([\w.-]+(?::\d+)?)(?:\/|$)/i.exec(url)?.[1]?.toLowerCase();
  return allowedHosts.some((allowed) => allowed.toLowerCase() === host);
}
