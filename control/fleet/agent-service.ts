import { X509Certificate } from 'node:crypto';
import { create } from '@bufbuild/protobuf';
import { type sendUnaryData, Server, status } from '@grpc/grpc-js';
import type { Config } from '../../common/config/schema.js';
import { messageOf } from '../../common/errors.js';
import { idPattern } from '../../common/fleet/names.js';
import { acceptorOf, failStream, linkOptions, listen, serviceDefinition } from '../../common/grpc.js';
import type { Logger } from '../../common/logging.js';
import { commonNameOf, fingerprintOf, isNodeCertificate } from '../../common/pki/identity.js';
import { type Term, underTerm } from '../../common/term.js';
import {
  AgentLink,
  type AgentMessage,
  Enrolment,
  type EnrolReply,
  EnrolReplySchema,
  type EnrolRequest,
  type Registration,
  type Report,
} from '../../proto/gen/llmgw/v1/agent_link_pb.js';
import { type CacheChange, CacheChange_Kind } from '../../proto/gen/llmgw/v1/cache_feed_pb.js';
import type { Catalog } from '../catalog/catalog.js';
import { AdminError } from '../errors.js';
import type { CacheFeed } from '../link/cache-feed.js';
import { AgentSession, type AgentStream } from './agent-session.js';
import type { Certificates } from './certificates.js';
import { releaseLaunches } from './downloads.js';
import type { Inventory } from './inventory.js';
import type { LiveNode } from './live-node.js';
import { fleetTimeMs } from './time.js';

interface Parts {
  readonly inventory: Inventory;
  readonly catalog: Catalog;
  readonly certificates: Certificates;
  readonly caches: CacheFeed;
  readonly onNews: () => void;
  readonly log: Logger;
}

/** The agents' port. */
export class AgentService {
  /** When another agent first claimed the session's node, or Infinity once that is logged. */
  readonly #claimedAtMs = new WeakMap<AgentSession, number>();

  constructor(private readonly parts: Parts) {}

  /** With TLS, a client without a node's certificate is given a server of its own, on which it can only enrol. */
  async listen({ agent_listen, tls }: Config, term: Term): Promise<void> {
    const forNodes = new Server(linkOptions);
    forNodes.addService(serviceDefinition(AgentLink), { connect: underTerm(term, this.#serve.bind(this)) });
    const forStrangers = new Server({
      'grpc.max_receive_message_length': 2 ** 20,
      'grpc.max_connection_age_ms': 30_000,
    });
    forStrangers.addService(serviceDefinition(Enrolment), { enrol: this.#enrol.bind(this) });
    forStrangers.addService(serviceDefinition(AgentLink), {
      connect: (stream: AgentStream) =>
        failStream(
          stream,
          status.PERMISSION_DENIED,
          "this needs a node's certificate, in date and from control's authority",
        ),
    });
    const [acceptNode, acceptStranger] = [acceptorOf(forNodes), acceptorOf(forStrangers)];
    await listen(acceptNode, 'agent_listen', { listen: agent_listen, tls, log: this.parts.log }, (certificate) =>
      certificate && isNodeCertificate(certificate) ? acceptNode : acceptStranger,
    );
  }

  #enrol({ request }: { request: EnrolRequest }, reply: sendUnaryData<EnrolReply>): void {
    this.parts.certificates.enrol(request.token, request.publicKey).then(
      (certificate) => reply(null, create(EnrolReplySchema, { certificate })),
      (error: unknown) => {
        this.parts.log.warn({ cause: messageOf(error) }, 'a node could not join');
        if (error instanceof AdminError) reply({ code: status.PERMISSION_DENIED, details: error.message });
        else reply({ code: status.UNAVAILABLE, details: 'control cannot reach its store' });
      },
    );
  }

  #serve(stream: AgentStream): void {
    const { certificates, caches, onNews } = this.parts;
    let [node, session]: [LiveNode?, AgentSession?] = [];
    stream.on('data', ({ message }: AgentMessage) => {
      if (message.case === 'registration' && !session) [node, session] = this.#register(stream, message.value);
      else if (!node || node.session !== session) return;
      else if (message.case === 'report') this.#take(node, message.value);
      else if (message.case === 'answer') session?.answered(message.value);
      else if (session && message.case === 'keptCertificate') certificates.confirm(session);
      else if (message.case === 'cacheChange' && mayTellOf(node, message.value)) caches.take(stream, message.value);
    });
    const finish = (): void => {
      stream.end();
      caches.forget(stream);
      if (!session) return;
      session.close();
      certificates.held.delete(session);
      if (node?.session === session) node.session = undefined;
      onNews();
    };
    stream.on('end', finish).on('cancelled', finish);
  }

  #register(stream: AgentStream, registration: Registration): [LiveNode?, AgentSession?] {
    const { inventory, catalog, certificates, log } = this.parts;
    const { nodeId, installation, release, report } = registration;
    const raw = stream.getAuthContext().sslPeerCertificate?.raw;
    const certificate = raw && new X509Certificate(raw);
    const refusal = this.#refusalOf(registration, certificate);
    if (refusal !== undefined || !report) {
      failStream(stream, status.PERMISSION_DENIED, refusal ?? 'a registration needs a report');
      return [];
    }

    const node = inventory.admit(nodeId, certificate && fingerprintOf(certificate.publicKey));
    const session = new AgentSession(stream, installation, release.slice(0, 64));
    node.session?.close();
    node.session = session;
    session.send({ case: 'welcome', value: { heartbeatMs: catalog.config.fleet.heartbeat.ms } });
    log.info({ node: nodeId, release: session.release, shards: report.shards.length }, 'a node has registered');
    this.#take(node, report);
    if (certificate) certificates.held.set(session, { node: nodeId, certificate });
    void certificates.renewFor(session);
    return [node, session];
  }

  #refusalOf({ nodeId, installation }: Registration, certificate: X509Certificate | undefined): string | undefined {
    const { inventory } = this.parts;
    if (!idPattern.test(nodeId)) return "that is not a node's id";
    if (certificate && commonNameOf(certificate) !== nodeId)
      return `the certificate is for \`${commonNameOf(certificate)}\`, and not for \`${nodeId}\``;
    if (certificate && inventory.isRevoked(fingerprintOf(certificate.publicKey)))
      return `\`${nodeId}\` was removed; \`llmgw-ctl nodes join ${nodeId}\` lets it in again`;
    const known = inventory.get(nodeId);
    if (known?.presence !== 'connected' || !known.session || known.session.installation === installation)
      return undefined;
    this.#noteClaim(known, known.session);
    return `another agent is connected as \`${nodeId}\`; give each its own \`node_id\``;
  }

  /** A node that was reset may return before its old stream has timed out. There are two agents only if that one reports again. */
  #noteClaim({ id, heardAtMs }: LiveNode, session: AgentSession): void {
    const claimedAtMs = this.#claimedAtMs.get(session) ?? fleetTimeMs();
    const areTwo = heardAtMs > claimedAtMs;
    this.#claimedAtMs.set(session, areTwo ? Infinity : claimedAtMs);
    if (areTwo)
      this.parts.log.error(
        { node: id },
        'two agents have one `node_id`; stop the wrong one, or it may take the node while the other restarts',
      );
  }

  #take(node: LiveNode, report: Report): void {
    const { inventory, catalog, onNews, log } = this.parts;
    const offsetMs = (report.sentAtMs ?? NaN) - Date.now();
    node.clockOffsetMs = Number.isFinite(offsetMs) ? offsetMs : undefined;
    const { hasNews, faults } = node.take(report, fleetTimeMs(), catalog.config);
    for (const cause of faults) log.error({ node: node.id, cause }, 'a device is quarantined');
    releaseLaunches(node, (id) => inventory.get(id));
    if (hasNews) onNews();
  }
}

/** Only a whole cache makes a node the source for a replica. */
function mayTellOf({ shards }: LiveNode, { kind, replicaId }: CacheChange): boolean {
  return kind !== CacheChange_Kind.WHOLE || shards.some(({ spec }) => spec.replicaId === replicaId);
}
