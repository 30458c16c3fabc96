import { formatAddress } from '../../common/address.js';
import { hasFlag } from '../../common/engines/flags.js';
import { loadedAdaptersOf, traits } from '../../common/engines/traits.js';
import { type Adapter, namedPaths, publisherOf, withProfile } from './adapter.js';

export const sglang: Adapter = {
  programOf: (programs) => programs.sglang.python ?? 'sglang',
  helpFlags: ['--help'],

  recipeOf(spec, programs, sockets) {
    const { launch, model, nodes, rank, address, httpPort, leaderAddress, rendezvousPort, apiKey } = spec;
    const program = launch.bin || (programs.sglang.python ?? 'sglang');
    const takesPriority = traits.sglang.takesPriority(launch.args);
    const flags = {
      '--model-path': launch.source,
      '--served-model-name': model,
      // Workers bind a port too, though what they answer on it means nothing.
      '--host': address,
      '--port': httpPort,
      '--tp-size': launch.tp,
      '--pp-size': launch.pp > 1 && launch.pp,
      '--max-running-requests': launch.maxConcurrency,
      '--context-length': launch.maxContext,
      '--enable-metrics': true,
      '--enable-cache-report': true,
      // It reads no variable for this, so the node's other users can see the key.
      '--api-key': apiKey,
      // Responses and rerank cannot carry a priority, and would rank below every band.
      '--default-priority-value': takesPriority && String(spec.defaultPriority ?? ''),
      '--kv-events-config': launch.kvEvents && JSON.stringify(publisherOf(sockets)),
      ...(launch.adapters.length > 0 && {
        '--enable-lora': true,
        '--lora-paths': namedPaths(launch),
        // The base model takes one place too.
        '--max-device-loras': !hasFlag(launch.args, '--max-loras-per-batch') && (loadedAdaptersOf(launch) ?? 0) + 1,
      }),
      ...(launch.role && {
        '--disaggregation-mode': launch.role,
        '--disaggregation-bootstrap-port': spec.transferPort,
        '--disaggregation-ib-device': [...new Set(spec.ibPorts.map((port) => port.split(':')[0]))].join(','),
      }),
      ...(nodes.length > 1 && {
        '--nnodes': nodes.length,
        '--node-rank': String(rank),
        '--dist-init-addr': formatAddress({ host: leaderAddress, port: rendezvousPort }),
      }),
    };
    const lead = /(^|\/)sglang$/.test(program) ? ['serve'] : ['-m', 'sglang.launch_server'];
    return {
      main: { program, lead, args: withProfile(flags, launch) },
      env: {
        // Otherwise every probe generates a token, and takes a second.
        SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION: '0',
        // Messages can carry a priority only in a header.
        ...(takesPriority && { SGLANG_ENABLE_REQUEST_HEADER_OVERRIDES: '1' }),
      },
    };
  },
};
