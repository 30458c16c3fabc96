// Trades a join token for a certificate. The private key never leaves the node.
import { createPrivateKey, createPublicKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { connect } from 'node:tls';
import { create } from '@bufbuild/protobuf';
import { type ServiceError, status } from '@grpc/grpc-js';
import { z } from 'zod';
import { type Address, formatAddress } from '../../common/address.js';
import { hashApiKey } from '../../common/api-key.js';
import type { MutualTls } from '../../common/config/schema.js';
import { messageOf, UnavailableError, UserError } from '../../common/errors.js';
import { forgetLeader } from '../../common/follower.js';
import { callOnce } from '../../common/grpc-client.js';
import { fingerprintOf } from '../../common/pki/identity.js';
import { readJoinToken } from '../../common/pki/join-token.js';
import { generateKey, pemOf } from '../../common/pki/keys.js';
import { replaceFile, StateFile } from '../../common/state-file.js';
import { type EnrolRequest, EnrolRequestSchema, Enrolment } from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import type { AgentConfig } from '../config.js';

const limitMs = 10_000;

/** Tokens by their SHA-256. One that is being tried keeps its key, so that a second try is for the same. */
const progress = z.object({
  used: z.array(z.string()),
  trying: z.object({ token: z.string(), key: z.string() }).optional(),
});

/** A token that has been used here does nothing, so it may stay on the command line. */
export async function enrol({
  config,
  files,
  token,
}: {
  config: AgentConfig;
  files: MutualTls;
  token: string;
}): Promise<void> {
  const { nodeId, fingerprint } = readJoinToken(token) ?? {};
  if (!fingerprint) throw new UserError('that is not a whole join token; `llmgw-ctl nodes join NODE` makes one');
  if (config.node_id !== undefined && config.node_id !== nodeId)
    throw new UserError(`the join token is for \`${nodeId ?? ''}\`, but \`node_id\` is \`${config.node_id}\``);

  const file = new StateFile(join(config.work_dir, 'enrolment.json'), 1, progress);
  const [{ used = [], trying } = {}, hash] = [await file.read(), hashApiKey(token)];
  if (used.includes(hash)) return;
  const key = trying?.token === hash ? trying.key : pemOf(generateKey());
  await file.write({ used, trying: { token: hash, key } });

  const request = create(EnrolRequestSchema, { token, publicKey: pemOf(createPublicKey(createPrivateKey(key))) });
  // Only the leader can store the token's use, and asking twice for one key is harmless.
  const { ca, certificate } = await Promise.any(
    config.server.map((server) => askOf(server, fingerprint, request)),
  ).catch((failure: unknown) => {
    const errors = (failure as AggregateError).errors as Error[];
    throw (
      errors.find((error) => !(error instanceof UnavailableError)) ??
      new UnavailableError(errors.map(messageOf).join('\n'))
    );
  });
  for (const [path, pem] of [
    [files.ca, ca],
    [files.key, key],
    [files.cert, certificate],
  ] as const) {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await replaceFile(path, pem);
  }
  // The token is the word of the store that the node now belongs to.
  await forgetLeader(config.work_dir);
  await file.write({ used: [...used, hash] });
}

async function askOf(
  address: Address,
  fingerprint: string,
  request: EnrolRequest,
): Promise<{ ca: string; certificate: string }> {
  const ca = await findAuthority(address, fingerprint);
  const { certificate } = await callOnce({ address, ca, limitMs }, Enrolment.method.enrol, request).catch(
    (cause: unknown) => {
      const { code, details } = cause as ServiceError;
      const mayPass = code === status.UNAVAILABLE || code === status.DEADLINE_EXCEEDED;
      throw new (mayPass ? UnavailableError : UserError)(`cannot join: ${details}`, { cause });
    },
  );
  return { ca, certificate };
}

/** Nothing is trusted on this connection and nothing is sent. The token goes on the next, which is checked against the result. */
async function findAuthority(server: Address, fingerprint: string): Promise<string> {
  const socket = connect({ ...server, rejectUnauthorized: false, ALPNProtocols: ['h2'] });
  try {
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(limitMs) }).catch((cause: unknown) => {
      const fix = "give every control's `agent_listen` as --server, since a standby hangs up";
      throw new UnavailableError(
        `cannot reach control at ${formatAddress(server)} with TLS (${messageOf(cause)}); ${fix}`,
      );
    });
    const issuer = socket.getPeerCertificate(true).issuerCertificate as { raw: Buffer } | undefined;
    const authority = issuer && new X509Certificate(issuer.raw);
    if (authority && fingerprintOf(authority.publicKey) === fingerprint) return authority.toString();
    throw new UserError(`${formatAddress(server)} is not the control service that made this join token`);
  } finally {
    socket.on('error', () => undefined).destroy();
  }
}
