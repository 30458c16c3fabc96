// The commands that run until they are interrupted.
import { setTimeout as sleep } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import type { Command } from 'commander';
import { integerFlag } from '../../common/cli.js';
import { table } from '../../common/tables.js';
import { ControlIsAway } from './client.js';
import type { Context, Reply } from './context.js';
import { modelTable, nodeTable, replicaTable } from './fleet-tables.js';

const patienceMs = 60_000;

export function addWatchCommands(program: Command, context: Context): void {
  program
    .command('logs')
    .description("Show an engine's log, also that of a replica which has lately ended.")
    .argument('<replica>', "its id, or a model's name for the newest replica of that")
    .option('-f, --follow', 'go on until the replica ends; with --json, one value for each piece')
    .option('-n, --lines <n>', 'how many to begin with', integerFlag(0, 100_000), 100)
    .option('--node <id>', 'of this node, for a replica on several')
    .action(async (replica: string, { follow, lines, node }: { follow?: boolean; lines: number; node?: string }) => {
      const client = await context.client();
      let query: Record<string, string | number | undefined> = { replica, node, lines };
      for (let [isFirst, readAtMs] = [true, 0]; process.stdout.writable; isFirst = false) {
        // Once it has begun, it waits out a restart of control or of the agent.
        const excerpt = await client.call<Reply<'logExcerpt'>>('GET', '/logs', { query }).catch((error: unknown) => {
          if (isFirst || performance.now() - readAtMs > patienceMs) throw error;
        });
        if (!excerpt) {
          await sleep(1000);
          continue;
        }
        readAtMs = performance.now();
        // A log may quote a prompt, which must not drive the operator's terminal.
        const text = stripVTControlCharacters(excerpt.text).replace(/[^\P{Cc}\n\r\t]/gu, '\ufffd');
        if (!context.wantsJson) process.stdout.write(text);
        else if (isFirst || text) context.print(excerpt, () => '');
        if (!follow || (excerpt.has_ended && !text)) return;
        query = { replica: excerpt.replica, node: excerpt.node, cursor: excerpt.cursor };
        await sleep(text ? 20 : 300);
      }
    });

  program
    .command('top')
    .description('Watch models, queues, replicas and nodes. Without a terminal, or with --json, it prints once.')
    .action(async () => {
      const client = await context.client();
      const look = (): Promise<Reply<'overview'>> => client.call('GET', '/fleet');
      const first = await look();
      const isLive = process.stdout.isTTY && !context.wantsJson;
      if (!isLive) context.print(first, () => screenOf(first));
      for (let screen = screenOf(first); isLive;) {
        const { rows, columns } = process.stdout;
        const lines = [`llmgw  ${new Date().toLocaleTimeString('en-GB')}`, '', ...screen.split('\n')].slice(
          0,
          rows ? rows - 1 : undefined,
        );
        process.stdout.write(
          `\x1b[H${lines.map((line) => `${line.slice(0, columns || undefined)}\x1b[K\n`).join('')}\x1b[J`,
        );
        await sleep(1000);
        screen = await look().then(screenOf, (error: unknown) => {
          if (error instanceof ControlIsAway) return error.message;
          throw error;
        });
      }
    });
}

function screenOf({ frozen, models, queues, replicas, nodes }: Reply<'overview'>): string {
  const parts = [
    frozen && `Placement is frozen: ${frozen}`,
    modelTable(models),
    table(queues, ''),
    replicaTable(replicas, nodes),
    nodeTable(nodes),
  ];
  return parts.filter(Boolean).join('\n\n');
}
