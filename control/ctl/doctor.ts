// The cluster's part of `llmgw doctor`: what the controls say of themselves, and the leader of the rest.
import { answerDoctor, failureFrom } from '../../common/doctor/diagnosis.js';
import type { Reply } from '../api/replies.js';
import { AdminClient } from './client.js';
import { diagnoseCluster, diagnoseControls } from './diagnosis.js';
import { standingOf } from './leader-watch.js';
import { readStatus } from './status.js';

await answerDoctor(async (dataDir) => {
  const client = await AdminClient.find(dataDir);
  const controls = diagnoseControls(
    await Promise.all(
      client.urls.map(async (url) => ({ url, standing: await standingOf(url, AbortSignal.timeout(5000)) })),
    ),
  );
  try {
    const status = await readStatus(client);
    return [...controls, ...diagnoseCluster(status, await client.call<Reply<'overview'>>('GET', '/fleet'))];
  } catch (error) {
    return [...controls, failureFrom('admin API', error, 'check LLMGW_ADMIN_URL and LLMGW_ADMIN_TOKEN')];
  }
});
