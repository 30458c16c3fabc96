import { randomBytes } from 'node:crypto';
import { hashApiKey } from '../../common/api-key.js';
import { AdminError } from '../errors.js';
import type { Store } from '../store/store.js';

const rootName = 'root';

export function generateToken(): string {
  return `llmgw-admin-${randomBytes(32).toString('base64url')}`;
}

/** Who may use the admin API. The root token is in control's data folder; the others are named, for the audit log's sake. */
export class AdminTokens {
  readonly #rootHash: string;

  constructor(
    private readonly store: Store,
    rootToken: string,
  ) {
    this.#rootHash = hashApiKey(rootToken);
  }

  async holderOf(token: string | undefined): Promise<string> {
    if (token === undefined)
      throw new AdminError('invalid_token', 'send an admin token as `Authorization: Bearer TOKEN`');
    const hash = hashApiKey(token);
    const name = hash === this.#rootHash ? rootName : await this.store.tables.tokens.nameOf(hash);
    if (name === undefined)
      throw new AdminError('invalid_token', 'the admin token is not valid; check LLMGW_ADMIN_TOKEN');
    return name;
  }

  create(actor: string, name: string): Promise<string> {
    const token = generateToken();
    return this.store.write(async ({ tokens, audit }) => {
      if (name === rootName)
        throw new AdminError('conflict', "`root` is the token in control's data folder; choose another name");
      if (!(await tokens.add(name, hashApiKey(token)))) {
        throw new AdminError('conflict', `a token is already named \`${name}\`; revoke it or choose another name`);
      }
      await audit.add([{ actor, action: 'token.create', target: name }]);
      return token;
    });
  }

  revoke(actor: string, name: string): Promise<void> {
    return this.store.write(async ({ tokens, audit }) => {
      if (name === rootName)
        throw new AdminError(
          'conflict',
          "to replace the root token, remove admin.json from control's data folder and restart it",
        );
      if (!(await tokens.remove(name)))
        throw new AdminError('not_found', 'no token has that name; `llmgw-ctl tokens list` shows them');
      await audit.add([{ actor, action: 'token.revoke', target: name }]);
    });
  }
}
