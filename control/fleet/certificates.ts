import { createPublicKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { hashApiKey } from '../../common/api-key.js';
import type { Config } from '../../common/config/schema.js';
import { messageOf } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import type { Authority } from '../../common/pki/authority.js';
import { fingerprintOf } from '../../common/pki/identity.js';
import { generateJoinToken } from '../../common/pki/join-token.js';
import { replaceFile } from '../../common/state-file.js';
import { AdminError } from '../errors.js';
import type { Store } from '../store/store.js';
import type { AgentSession } from './agent-session.js';

interface Parts {
  readonly tls: Config['tls'];
  readonly lifetimeMs: () => number;
  readonly store: Store;
  readonly log: Logger;
}

const maxCheckMs = 3_600_000;

export async function loadAuthority(tls: Config['tls']): Promise<Authority | undefined> {
  if (!tls?.ca || !tls.ca_key) return undefined;
  return (await import('../../common/pki/authority.js')).Authority.load({ ca: tls.ca, key: tls.ca_key });
}

/** Enrols nodes and renews certificates, if control has the authority's key. Without it, it only watches them expire. */
export class Certificates {
  /** Of the connected nodes. */
  readonly held = new Map<
    AgentSession,
    { readonly node: string; certificate: X509Certificate; offered?: X509Certificate }
  >();
  own: X509Certificate | undefined;
  readonly #complaints = new Set<string>();

  private constructor(
    private readonly parts: Parts,
    private readonly authority: Authority | undefined,
  ) {}

  static async open(parts: Parts): Promise<Certificates> {
    const certificates = new Certificates(parts, await loadAuthority(parts.tls));
    await certificates.#keepRenewing();
    return certificates;
  }

  async createJoinToken(
    actor: string,
    nodeId: string,
    lifetimeMs: number,
  ): Promise<{ token: string; expiresAt: Date }> {
    const token = generateJoinToken({ nodeId, fingerprint: fingerprintOf(this.#signer.certificate.publicKey) });
    const expiresAt = new Date(Date.now() + lifetimeMs);
    await this.parts.store.write(async ({ fleet, audit }) => {
      await fleet.addJoinToken(hashApiKey(token), nodeId, expiresAt);
      await audit.add([{ actor, action: 'node.invite', target: nodeId }]);
    });
    return { token, expiresAt };
  }

  async enrol(token: string, publicKeyPem: string): Promise<string> {
    const [signer, publicKey] = [this.#signer, readPublicKey(publicKeyPem)];
    const name = await this.parts.store.write(async ({ fleet, audit }) => {
      const nodeId = await fleet.useJoinToken(hashApiKey(token), fingerprintOf(publicKey));
      if (nodeId === undefined)
        throw new AdminError(
          'invalid_token',
          'the join token has expired or was used; `llmgw-ctl nodes join` makes another',
        );
      await fleet.addKey(fingerprintOf(publicKey), nodeId);
      await audit.add([{ actor: `node:${nodeId}`, action: 'node.join', target: nodeId }]);
      return nodeId;
    });
    return signer.certify({ role: 'node', name }, publicKey, this.parts.lifetimeMs());
  }

  /** A node's renewal goes down its stream, so one that is away for the last third of its certificate's time must join again. */
  async renewFor(session: AgentSession): Promise<void> {
    const holding = this.held.get(session);
    const renewed = holding && (await this.#renew(holding.certificate));
    if (!renewed) return;
    holding.offered = new X509Certificate(renewed);
    session.send({ case: 'certificate', value: renewed });
  }

  /** Until the node has stored a renewal, it is offered again, and the old date is the one reported. */
  confirm(session: AgentSession): void {
    const holding = this.held.get(session);
    if (holding?.offered) holding.certificate = holding.offered;
  }

  async #keepRenewing(): Promise<void> {
    const { tls, lifetimeMs } = this.parts;
    if (!tls) return;
    try {
      this.own = new X509Certificate(await readFile(tls.cert));
      const renewed = await this.#renew(this.own);
      if (renewed) await replaceFile(tls.cert, renewed);
    } catch (error) {
      this.#complain(error);
    }
    for (const session of this.held.keys()) await this.renewFor(session);
    setTimeout(() => void this.#keepRenewing(), Math.min(maxCheckMs, lifetimeMs() / 20)).unref();
  }

  async #renew(certificate: X509Certificate): Promise<string | undefined> {
    try {
      return await this.authority?.renewIfDue(certificate, this.parts.lifetimeMs());
    } catch (error) {
      this.#complain(error);
      return undefined;
    }
  }

  #complain(error: unknown): void {
    const cause = messageOf(error);
    if (!this.#complaints.has(cause)) this.parts.log.error({ cause }, 'cannot renew a certificate');
    this.#complaints.add(cause);
  }

  get #signer(): Authority {
    if (this.authority) return this.authority;
    throw new AdminError(
      'conflict',
      'control cannot issue certificates; set `tls` with `ca_key`, from `llmgw-ctl cert init-ca`',
    );
  }
}

function readPublicKey(pem: string): KeyObject {
  try {
    const key = createPublicKey(pem);
    if (key.asymmetricKeyDetails?.namedCurve === 'prime256v1') return key;
  } catch {
    // The same answer fits.
  }
  throw new AdminError('invalid_request', 'a node needs a P-256 key');
}
