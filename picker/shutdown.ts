import { setTimeout as sleep } from 'node:timers/promises';
import { repeatedStopSignal } from '../common/cli.js';
import { accessLogLagMs, pickerHealthCheckMs } from '../common/envoy-contract.js';
import type { Logger } from '../common/logging.js';
import { until } from '../common/until.js';
import type { Team } from './coordination/team.js';
import type { EndpointDiscovery } from './endpoints/eds.js';
import type { ExtProcService } from './extproc/service.js';
import type { GrpcServer } from './grpc-server.js';
import type { AccessLog } from './usage/access-log.js';

interface Parts {
  readonly server: GrpcServer;
  readonly team: Team;
  readonly extProc: ExtProcService;
  readonly discovery: EndpointDiscovery;
  readonly accessLog: AccessLog;
  readonly drainMs: number;
  /** Then replies pass through the picker, and end with it. */
  readonly isDropIn: boolean;
  readonly log: Logger;
}

/** Time for requests in mid-decision to leave. */
const aloneLimitMs = 500;

/** Stops serving. With peers to take over, no request fails. A picker that is alone hurries, since it keeps its successor out. */
export async function stopServing(parts: Parts): Promise<void> {
  const { server, team, extProc, drainMs, isDropIn } = parts;
  server.setServing(false);
  team.stop();
  if (team.hasSuccessor) {
    await unlessSignalled(handOver(parts));
  } else {
    server.refuseNewStreams();
    if (isDropIn) await unlessSignalled(until(() => extProc.openStreams === 0, drainMs));
    else await until(() => extProc.undecided === 0, aloneLimitMs);
  }
  if (isDropIn) extProc.settleAll();
}

async function unlessSignalled(work: Promise<unknown>): Promise<void> {
  await Promise.race([work, repeatedStopSignal()]);
}

async function handOver({ server, extProc, discovery, accessLog, drainMs, log }: Parts): Promise<void> {
  const drainedAtMs = performance.now() + drainMs;
  // Until the Envoys have checked its health, they would only come back.
  await sleep(1.5 * pickerHealthCheckMs);
  server.refuseNewStreams();
  discovery.hangUp();
  await accessLog.hangUp();

  if (extProc.openStreams > 0)
    log.info({ requests: extProc.openStreams }, 'finishing the requests in progress; signal again to stop at once');
  // A request that is dispatched goes on without a picker, and any other cannot. Those have limits of their own.
  await until(() => extProc.undecided === 0, Infinity);
  await until(() => extProc.openStreams === 0, drainedAtMs - performance.now());
  // If the last client left as its decision travelled, Envoy has yet to report that, and a peer to pass it on.
  await sleep(2 * accessLogLagMs);
}
