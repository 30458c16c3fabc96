import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { formatAddress } from '../../common/address.js';
import { adminAccessFile } from '../../common/admin-access.js';
import { demoNodes, writeDemoHardware } from '../../deploy/local/demo-fleet.js';
import { freeAddress } from '../../deploy/local/ports.js';
import { EnvoyAdmin } from '../../envoy/admin.js';
import { findEnvoy } from '../../envoy/binary.js';
import { Admin } from './admin.js';
import { Command, scratchFolder } from './command.js';
import { copyEmptyStore } from './gateway.js';
import { sendSignal } from './signal.js';

const controlPart = (i: number): string => (i === 0 ? 'control' : `control-${i}`);

const free = (): Promise<string> => freeAddress().then(formatAddress);

interface ControlPorts {
  readonly listen: string;
  readonly admin: string;
  readonly agents: string;
}

/** The parts run one by one from one config, as on real hosts, so that a test can keep any of them down. */
export class ByHand {
  readonly folder = scratchFolder();
  readonly file = join(this.folder.path, 'llmgw.yaml');
  readonly running = new Map<string, Command>();

  private constructor(
    readonly url: string,
    readonly envoyAdmin: EnvoyAdmin,
    private readonly pickers: readonly { listen: string; metrics: string }[],
    readonly controls: readonly ControlPorts[],
  ) {}

  /** Several controls need a `store.url`. They are the parts `control`, `control-1` and so on. */
  static async prepare(config: Record<string, object>, pickerCount = 1, controlCount = 1): Promise<ByHand> {
    const [listen, envoyAdmin] = [await free(), await freeAddress()];
    const controls = await Promise.all(
      Array.from({ length: controlCount }, async () => ({
        listen: await free(),
        admin: await free(),
        agents: await free(),
      })),
    );
    const pickers = await Promise.all(
      Array.from({ length: pickerCount }, async () => ({ listen: await free(), metrics: await free() })),
    );
    const stack = new ByHand(`http://${listen}`, new EnvoyAdmin(envoyAdmin), pickers, controls);
    const addresses = {
      listen,
      admin_listen: controls[0].admin,
      agent_listen: controls[0].agents,
      control: { ...config.control, listen: controls[0].listen },
      picker: {
        ...config.picker,
        listen: pickers[0].listen,
        metrics_listen: pickers[0].metrics,
        control: controls.map((control) => control.listen).join(),
      },
      envoy: {
        ...config.envoy,
        admin_listen: formatAddress(envoyAdmin),
        pickers: pickers.map((picker) => picker.listen),
        controls: controls.map(({ admin }) => admin),
      },
    };
    writeFileSync(stack.file, stringify({ ...config, ...addresses }));
    mkdirSync(stack.dataDirOf('control'));
    if (!config.store) copyEmptyStore(stack.dataDirOf('control'));
    return stack;
  }

  dataDirOf(part: string): string {
    return join(this.folder.path, part);
  }

  async startAll(): Promise<Admin> {
    const admin = await this.startControl();
    for (let i = 1; i < this.controls.length; i++) await this.startControl(i);
    await Promise.all(this.pickers.map((_, i) => this.startPicker(i)));
    await this.startEnvoy();
    return admin;
  }

  /** The result has this control's own address and root token. */
  async startControl(i = 0, flags: string[] = []): Promise<Admin> {
    const [part, { listen, admin, agents }] = [controlPart(i), this.controls[i]];
    const dataDir = this.dataDirOf(part);
    const moved = i === 0 ? [] : ['--listen', listen, '--admin-listen', admin, '--agent-listen', agents];
    await this.#ready(
      part,
      Command.llmgw('llmgw-control', ['--config', this.file, '--data-dir', dataDir, ...moved, ...flags]),
    );
    const access = await adminAccessFile(dataDir).read();
    return new Admin({ admin: access?.url ?? '', admin_token: access?.token ?? '' });
  }

  startPicker(i = 0, flags: string[] = []): Promise<void> {
    const { listen = '', metrics = '' } = this.pickers[i] ?? {};
    const args = [
      '--config',
      this.file,
      '--data-dir',
      this.dataDirOf(`picker-${i}`),
      '--listen',
      listen,
      '--metrics-listen',
      metrics,
      ...flags,
    ];
    return this.#ready(`picker-${i}`, Command.llmgw('llmgw-picker', args));
  }

  agentFlags(name: string): string[] {
    return ['--server', this.controls.map(({ agents }) => agents).join(), '--work-dir', this.dataDirOf(name)];
  }

  /** The node `n-I`, with simulated H100s. It and its engines end with the test. */
  async startAgent(i: number, firstPort = 18_000 + 200 * i): Promise<Command> {
    const name = `n-${i}`;
    const { discovery } = await writeDemoHardware(demoNodes[i], this.dataDirOf(`hardware-${i}`));
    const file = join(this.folder.path, `${name}.yaml`);
    const settings = { node_id: name, discovery, port_range: [firstPort, firstPort + 199], stop_timeout: '1s' };
    writeFileSync(file, stringify(settings));
    const agent = Command.llmgw('llmgw-agent', ['--config', file, ...this.agentFlags(name)]);
    onTestFinished(async () => {
      await agent.stop();
      await Command.llmgw('llmgw-agent', ['stop-engines', '--work-dir', this.dataDirOf(name)]).exited;
    });
    await agent.until(() => agent.stderr.includes('registered with control'));
    return agent;
  }

  async startEnvoy(): Promise<void> {
    const rendering = Command.llmgw('llmgw', ['envoy-config', this.file]);
    await rendering.exited;
    const bootstrap = join(this.folder.path, 'envoy.yaml');
    writeFileSync(bootstrap, rendering.stdout);
    const envoy = new Command(await findEnvoy(console.error), ['-c', bootstrap, '--disable-hot-restart']);
    this.running.set('envoy', envoy);
    await envoy.until(() =>
      fetch(`${this.url}/healthz`).then(
        ({ ok }) => ok,
        () => false,
      ),
    );
  }

  async kill(...parts: string[]): Promise<void> {
    await Promise.all(parts.map((part) => this.running.get(part)?.stop('SIGKILL')));
  }

  signal(part: string, signal: 'SIGSTOP' | 'SIGCONT'): void {
    sendSignal(this.running.get(part)?.pid ?? NaN, signal);
  }

  chat(fields: object, { headers }: { headers: Record<string, string> }): Promise<Response> {
    const body = JSON.stringify({ model: 'm', messages: [{ content: 'x'.repeat(20) }], max_tokens: 3, ...fields });
    return fetch(`${this.url}/v1/chat/completions`, { method: 'POST', headers, body });
  }

  /** Of each picker. */
  metric(name: string): Promise<number[]> {
    return Promise.all(
      this.pickers.map(async ({ metrics }) => {
        const text = await (await fetch(`http://${metrics}/metrics`)).text();
        return [...text.matchAll(new RegExp(`^${name}(?:\\{.*\\})? (\\S+)$`, 'gm'))].reduce(
          (sum, [, value]) => sum + Number(value),
          0,
        );
      }),
    );
  }

  async stop(): Promise<void> {
    await this.kill(...this.running.keys());
    this.folder.remove();
  }

  async #ready(part: string, command: Command): Promise<void> {
    this.running.set(part, command);
    await command.until(() => / ready"/.test(command.stderr));
  }
}
