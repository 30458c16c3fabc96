import { Command } from './command.js';
import type { Announcement } from './gateway.js';

interface IssuedKey {
  readonly id: string;
  readonly key: string;
  /** To pass with a request. */
  readonly sending: { headers: Record<string, string> };
}

/** An operator of a running control service. */
export class Admin {
  constructor(readonly access: Pick<Announcement, 'admin' | 'admin_token'>) {}

  async ctl(...args: string[]): Promise<{ code: number | null; stdout: string; stderr: string }> {
    const command = Command.llmgw('llmgw-ctl', args, {
      LLMGW_ADMIN_URL: this.access.admin,
      LLMGW_ADMIN_TOKEN: this.access.admin_token,
    });
    return { code: await command.exited, stdout: command.stdout, stderr: command.stderr };
  }

  async json(...args: string[]) {
    const { code, stdout, stderr } = await this.ctl(...args, '--json');
    if (code !== 0) throw new Error(stderr);
    return JSON.parse(stdout);
  }

  send(method: string, path: string, body?: object): Promise<Response> {
    return fetch(`${this.access.admin}/api/v1${path}`, {
      method,
      headers: {
        authorization: `Bearer ${this.access.admin_token}`,
        ...(body && { 'content-type': 'application/json' }),
      },
      body: body && JSON.stringify(body),
    });
  }

  /** Straight to the API, which is far quicker than starting llmgw-ctl. */
  async call(method: string, path: string, body?: object) {
    const response = await this.send(method, path, body);
    const text = await response.text();
    if (!response.ok) throw new Error(`${response.status}: ${text}`);
    return JSON.parse(text);
  }

  async createKey(settings: object = {}, project?: string): Promise<IssuedKey> {
    const { id, key } = await this.call('POST', '/keys', { name: 'test', project, settings });
    return { id, key, sending: withKey(key) };
  }

  setLimits(path: string, set: object): Promise<unknown> {
    return this.call('PATCH', '/limits', { path, set });
  }

  /** Over all time, so that no test minds the end of a month. */
  usage(query: Record<string, string> = {}) {
    return this.call('GET', `/usage?${new URLSearchParams({ from: '2020-01-01T00:00:00Z', ...query })}`);
  }
}

export function withKey(key: string): IssuedKey['sending'] {
  return { headers: { authorization: `Bearer ${key}` } };
}

/** What `/me` says of the key, its project, its team and its organisation, in that order. Undefined if it refuses. */
export async function levelsOf(gateway: { url: string }, { sending }: Pick<IssuedKey, 'sending'>) {
  return (await (await fetch(`${gateway.url}/me`, sending)).json()).levels;
}

/** `served`, or else the error's code. */
export async function verdictOf(reply: Response | Promise<Response>): Promise<string> {
  const response = await reply;
  const text = await response.text();
  return response.ok ? 'served' : JSON.parse(text).error.code;
}

export function tally(verdicts: readonly string[]): Record<string, number> {
  return Object.fromEntries(
    [...new Set(verdicts)].map((verdict) => [verdict, verdicts.filter((one) => one === verdict).length]),
  );
}
