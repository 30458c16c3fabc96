// The peers that pip can install. Each has its cheapest documented settings that still serve this traffic.
import { findPythonPackage } from '../../harness/programs.js';
import { byCommand } from './by-command.js';
import type { Contender } from './contender.js';

const routerFlags =
  '--host 127.0.0.1 --port $BENCH_PORT --prometheus-host 127.0.0.1 --prometheus-port $BENCH_SPARE_PORT ' +
  '--log-level error --worker-urls $BENCH_ENGINES';

const liteLlm = `
  {
    echo "general_settings: { master_key: $BENCH_KEY, disable_spend_logs: true }"
    echo 'model_list:'
    for url in $BENCH_ENGINES; do
      echo "- { model_name: $BENCH_MODEL, litellm_params: { model: hosted_vllm/$BENCH_MODEL, api_base: '$url/v1' } }"
    done
  } > litellm.yaml
  export LITELLM_LOG=ERROR LITELLM_MODE=PRODUCTION LITELLM_LOCAL_MODEL_COST_MAP=True
  exec litellm --host 127.0.0.1 --port $BENCH_PORT --config litellm.yaml`;

export const peers = {
  // Its cache-aware policy has every engine render every prompt.
  'vllm-router': { requirement: 'vllm-router==0.1.17', script: `exec vllm-router ${routerFlags} --policy round_robin` },
  smg: {
    requirement: 'smg==1.13.0',
    script: `exec smg launch ${routerFlags} --policy cache_aware --disable-tokenizer-autoload --max-concurrent-requests 20000`,
  },
  // One core cannot carry the others' rate.
  LiteLLM: { requirement: 'litellm[proxy]==1.108.22', script: liteLlm, rateShare: 1 / 16 },
} satisfies Record<string, { requirement: string; script: string; rateShare?: number }>;

export async function installPeer(name: keyof typeof peers): Promise<Contender> {
  const { requirement, script, ...rest } = peers[name];
  const folder = await findPythonPackage(requirement);
  return { ...byCommand(name, script, { PYTHONPATH: folder, PATH: `${folder}/bin:${process.env.PATH}` }), ...rest };
}
