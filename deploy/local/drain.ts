import { repeatedStopSignal } from '../../common/cli.js';
import type { Config } from '../../common/config/schema.js';
import { messageOf } from '../../common/errors.js';
import type { Logger } from '../../common/logging.js';
import { EnvoyAdmin } from '../../envoy/admin.js';

/** Lets running requests finish, until the config's limit or a second signal. */
export async function drain({ envoy, gateway }: Config, log: Logger): Promise<void> {
  log.info('finishing the requests in progress; signal again to cut them');
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), gateway.timeouts.drain.ms);
  void repeatedStopSignal().then(() => patience.abort());
  try {
    const { unfinished, isLogSent } = await new EnvoyAdmin(envoy.admin_listen).drain(patience.signal);
    if (unfinished > 0) log.warn({ requests: unfinished }, 'cutting the requests that have not finished');
    if (!isLogSent) log.warn('Envoy has not sent all of its log, so the last requests keep their estimates');
  } catch (error) {
    log.warn({ cause: messageOf(error) }, 'Envoy does not answer, so it cannot be drained');
  } finally {
    clearTimeout(timer);
  }
}
