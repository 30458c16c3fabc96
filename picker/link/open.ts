import { join } from 'node:path';
import type { Address } from '../../common/address.js';
import { systemClock } from '../../common/clock.js';
import type { Config } from '../../common/config/schema.js';
import { Follower } from '../../common/follower.js';
import type { Logger } from '../../common/logging.js';
import { Spool } from '../usage/spool.js';
import { ControlLink } from './control-link.js';
import { Identity } from './identity.js';
import { PlacedFeed } from './placed-feed.js';
import { TenancyFile } from './tenancy-file.js';
import type { TenancyCopy } from './tenancy-copy.js';

interface LinkOptions {
  readonly addresses: readonly Address[];
  readonly dataDir: string;
  readonly config: Config['picker'];
  readonly tenancy: TenancyCopy;
  readonly log: Logger;
}

/** Takes up from the data folder where the last run left off, and then turns to control. */
export async function openLink({
  addresses,
  dataDir,
  config,
  tenancy,
  log,
}: LinkOptions): Promise<{ link: ControlLink; spool: Spool; feed: PlacedFeed; follower: Follower }> {
  const file = new TenancyFile(join(dataDir, 'tenancy.jsonl'), tenancy, systemClock, log);
  if (!(await file.load()))
    log.error({ file: file.path }, "the copy of the tenancy is damaged; control's keys get 503 until it sends another");
  const spool = await Spool.open({
    folder: join(dataDir, 'spool'),
    maxBytes: config.spool_size.bytes,
    totals: tenancy.ledger.spooled,
    log,
  });
  await spool.take(tenancy.storedBatch)?.remove();

  const follower = await Follower.open({ addresses, tls: config.control_tls, folder: dataDir, log });
  const shared = { identity: await Identity.open(dataDir, log), follower, log };
  const [link, feed] = [new ControlLink({ ...shared, tenancy, file, spool }), new PlacedFeed({ ...shared, dataDir })];
  await feed.load();
  await link.start();
  return { link, spool, feed, follower };
}
