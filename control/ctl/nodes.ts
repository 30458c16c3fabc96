import { Argument, type Command } from 'commander';
import { flagOf } from '../../common/cli.js';
import { nodeId } from '../../common/config/fleet-schema.js';
import { type Duration, duration } from '../../common/config/values.js';
import { UserError } from '../../common/errors.js';
import type { Context, Reply } from './context.js';
import { nodeSheet, nodeTable } from './fleet-tables.js';
import { follow, type Step, timeoutOption, type WaitFlags } from './progress.js';

export function nodeArgument(name = '<node>'): Argument {
  return new Argument(name, "a node's id").argParser(flagOf(nodeId));
}

export function addNodeCommands(program: Command, context: Context): void {
  const nodes = program.command('nodes').description('List, enrol and remove nodes.');
  nodes
    .command('list', { isDefault: true })
    .description('List them, or show the GPUs and ports of one.')
    .addArgument(nodeArgument('[node]'))
    .action((id?: string) =>
      id === undefined ? context.run(['GET', '/nodes'], nodeTable) : context.run(['GET', `/nodes/${id}`], nodeSheet),
    );
  nodes
    .command('join')
    .description('Print the command that enrols a new node.')
    .addArgument(nodeArgument())
    .option('--ttl <duration>', 'how long its token works (default: 1h)', flagOf(duration('1s', '30d')))
    .action((node: string, { ttl }: { ttl?: Duration }) =>
      context.run<Reply<'joinToken'>>(
        ['POST', '/join-tokens', { json: { node, ttl_seconds: ttl && Math.ceil(ttl.ms / 1000) } }],
        ({ token, server, expires_at }) =>
          `Run this on ${node} before ${expires_at.slice(0, 16)}Z:\n\nLLMGW_JOIN_TOKEN=${token} llmgw-agent --server ${server}`,
      ),
    );
  nodes
    .command('remove')
    .description('Forget a node that is drained or gone, and refuse its certificates and tokens.')
    .addArgument(nodeArgument())
    .action((node: string) => context.run(['DELETE', `/nodes/${node}`], () => `${node} is removed.`));

  const settings = {
    cordon: 'Place nothing more on a node. It also ends a drain.',
    uncordon: 'Put a node back in service.',
  };
  for (const [verb, description] of Object.entries(settings)) {
    program
      .command(verb)
      .description(description)
      .addArgument(nodeArgument())
      .action((node: string) =>
        context.run<Reply<'node'>>(['POST', `/nodes/${node}/${verb}`], ({ state }) => `${node} is ${state}.`),
      );
  }

  program
    .command('drain')
    .description("Move a node's replicas away without dropping a request, and return when it is empty.")
    .addArgument(nodeArgument())
    .option('--force', "take even a model's last replica, if there is no room for another")
    .option('--no-wait', 'return at once')
    .addOption(timeoutOption())
    .action(async (id: string, flags: WaitFlags & { force?: boolean }) => {
      const client = await context.client();
      const begun = await client.call<Reply<'node'>>('POST', `/nodes/${id}/drain`, { query: { force: flags.force } });
      const node = flags.wait
        ? await follow(async () => drainStep(id, await client.call('GET', '/fleet')), flags)
        : begun;
      context.print(node, () =>
        flags.wait
          ? `${id} is drained. \`llmgw-ctl uncordon ${id}\` puts it back in service.`
          : `${id} is ${node.state}.`,
      );
    });

  program
    .command('resume')
    .description('End a freeze: declare the silent nodes lost, and an empty database the right one.')
    .action(() =>
      context.run<{ lost: string[] }>(['POST', '/fleet/resume'], ({ lost }) => `Lost: ${lost.join(', ') || 'none'}.`),
    );
}

function drainStep(id: string, { nodes, replicas, models, frozen }: Reply<'overview'>): Step<Reply<'node'>> {
  const node = nodes.find((one) => one.id === id);
  if (!node?.cordoned) throw new UserError(`the drain of ${id} was called off`);
  const left = replicas.filter((one) => node.replicas.includes(one.id));
  if (node.state === 'cordoned' && left.length > 0) throw new UserError(`the drain of ${id} was called off`);
  const involved = models.filter(({ name }) => left.some(({ model }) => model === name));
  const coming = replicas.filter(
    ({ model, state }) => involved.some(({ name }) => name === model) && state !== 'ready',
  );
  const stuck = involved.find(
    ({ name, state }) =>
      (state === 'blocked' || state === 'failing') && left.some((one) => one.model === name && one.state === 'ready'),
  );
  return {
    result: node,
    isDone: left.length === 0 && frozen !== 'restart_grace',
    lines: [
      ...[...new Set([...coming, ...left])].map(
        (one) =>
          `${one.id} on ${one.nodes.join(', ')} is ${one.state}${one.state === 'draining' ? `, with ${one.inflight} requests` : ''}`,
      ),
      ...involved.flatMap(({ name, note }) => (note ? `${name}: ${note}` : [])),
    ],
    obstacle:
      stuck && `${id} cannot be emptied without stopping ${stuck.name}. It stays draining; to go ahead, add --force`,
  };
}
