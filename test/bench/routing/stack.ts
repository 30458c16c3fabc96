import { Agent, request } from 'node:http';
import { Gateway } from '../../harness/gateway.js';
import { Sim } from '../../harness/sim.js';
import { inParallel } from '../../harness/streams.js';
import { type Stores, Trio } from '../../harness/trio.js';
import { Teardown } from '../machine/teardown.js';

export interface Reply {
  readonly isWhole: boolean;
  readonly ttftMs: number;
  readonly replica: string;
}

interface Entrances {
  /** One for each picker, with the coordinator's first. */
  readonly urls: readonly string[];
  readonly coordinatorPid: number;
}

export interface Stack extends Pick<Entrances, 'coordinatorPid'> {
  readonly sims: readonly Sim[];
  /** Picker 0 is the coordinator. With only one, any number means that one. */
  send(body: Buffer, headers?: object, picker?: number): Promise<Reply>;
}

export interface Setup {
  readonly replicas: number;
  readonly flags: { slots: number } & Record<string, number>;
  readonly router: object;
  /** With these there are three pickers, each behind an Envoy of its own. */
  readonly stores?: Stores;
}

/** `llmgw up`, real Envoy, and `llmgw-sim` processes. */
export async function withStack<Result>(setup: Setup, use: (stack: Stack) => Promise<Result>): Promise<Result> {
  const { replicas, flags, router, stores } = setup;
  const teardown = new Teardown();
  const agent = new Agent({ keepAlive: true });
  try {
    const sims = await inParallel({ count: replicas }, async () => {
      const sim = await Sim.start(flags);
      teardown.add([sim.command.pid], () => sim.stop());
      return sim;
    });
    const endpoints = sims.map(({ url }) => ({ url, max_concurrency: flags.slots }));
    const config = { log_level: 'warn', envoy: { workers: 1 }, router, models: [{ name: 'm', endpoints }] };
    const { urls, coordinatorPid } = await (stores ? startThree(config, stores, teardown) : startOne(config, teardown));
    const send: Stack['send'] = (body, headers = {}, picker = 0) =>
      stream(`${urls[picker % urls.length]}/v1/chat/completions`, { agent, headers: { ...headers } }, body);
    return await use({ sims, coordinatorPid, send });
  } finally {
    agent.destroy();
    await teardown.run();
  }
}

async function startOne(config: object, teardown: Teardown): Promise<Entrances> {
  const gateway = await Gateway.start(config, ['--no-auth']);
  teardown.add([gateway.command.pid], () => gateway.stop());
  return { urls: [gateway.url], coordinatorPid: gateway.pidOf('picker') };
}

async function startThree(config: object, stores: Stores, teardown: Teardown): Promise<Entrances> {
  const trio = await Trio.start(stores, config, ['--no-auth']);
  teardown.add([trio.gateway.command.pid], () => trio.gateway.stop());
  const [urls, first] = [await trio.addEnvoys(), await trio.coordinator()];
  for (const envoy of trio.envoys) teardown.add([envoy.pid], async () => void (await envoy.stop('SIGKILL')));
  return { urls: [...urls.slice(first), ...urls.slice(0, first)], coordinatorPid: trio.pidOf(first) };
}

function stream(url: string, options: object, body: Buffer): Promise<Reply> {
  return new Promise((resolve) => {
    const startMs = performance.now();
    let [ttftMs, replica, tail] = [Infinity, '', ''];
    const sent = request(url, { method: 'POST', ...options });
    sent.on('response', (response) => {
      replica = String(response.headers['x-llmgw-replica']);
      response.once('data', () => (ttftMs = performance.now() - startMs)).on('error', () => undefined);
      response.on('data', (chunk: Buffer) => (tail = tail.slice(-16) + chunk.toString('latin1', chunk.length - 16)));
    });
    sent.on('error', () => undefined).on('close', () => resolve({ isWhole: tail.includes('[DONE]'), ttftMs, replica }));
    sent.end(body);
  });
}
