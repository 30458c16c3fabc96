import { stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { msUntilTurn, tickMs } from '../chores.js';
import { messageOf } from '../errors.js';
import type { Logger } from '../logging.js';
import { Serial } from '../serial.js';
import { StateFile } from '../state-file.js';
import type { Finding } from './finding.js';
import { type LoadOptions, parseConfig } from './load.js';
import { providerErrors } from './provider-checks.js';
import type { Config } from './schema.js';
import { readYamlText } from './yaml-file.js';

interface SourceOptions extends LoadOptions {
  readonly file: string;
  /** An existing folder, in which to keep the last good copy. */
  readonly dataDir: string | undefined;
  /** What this service needs from its host and does not find. */
  readonly checkHost: (config: Config) => Finding[];
}

const pollMs = 3 * tickMs;
const stillMs = 250;

/** Envoy, the listeners and the stores took these at their start. */
const startOnly = [
  'listen',
  'gateway',
  'envoy',
  'picker',
  'control',
  'admin_listen',
  'agent_listen',
  'tls',
  'store',
  'redis',
  'tracing',
] as const;

/** The text as it was written, so that no variable's value comes to rest on disk. */
const lastGoodSchema = z.object({ file: z.string(), text: z.string() });

/** The config file over time. Only a file that is valid as a whole replaces the one in force. */
export class ConfigSource {
  /** Whether the file as it stands is the config in force. */
  isCurrent = true;
  #started: Config | undefined;
  #readSignature = '';
  readonly #reloads = new Serial();
  readonly #lastGood: StateFile<z.output<typeof lastGoodSchema>> | undefined;

  constructor(
    private readonly options: SourceOptions,
    private readonly log: Logger,
  ) {
    const { dataDir } = options;
    if (dataDir !== undefined)
      this.#lastGood = new StateFile(join(dataDir, 'last-good-config.json'), 1, lastGoodSchema);
  }

  /** A restart must not turn a bad edit into an outage, so this falls back on the last good copy, if one is kept. */
  async start(): Promise<Config> {
    try {
      this.#started = await this.#read();
    } catch (error) {
      const lastGood = await this.#lastGood?.read();
      if (lastGood?.file !== resolve(this.options.file)) throw error;
      try {
        this.#started = this.#parse(lastGood.text);
      } catch {
        // The copy may lack the same variable or file. Its lines are not those that the operator sees.
        throw error;
      }
      this.#reject(error);
    }
    return this.#started;
  }

  /** Reloads on SIGHUP, and once the file has changed and then stood still, since a writer may be half way through. */
  watch(apply: (config: Config) => unknown): void {
    const reload = (): Promise<void> => this.#reloads.run(() => this.#reload(apply));
    const poll = async (previous: string): Promise<void> => {
      const signature = await this.#signature();
      if (signature === previous && signature !== this.#readSignature) await reload();
      const waitMs = signature === this.#readSignature ? Math.min(pollMs, msUntilTurn(pollMs)) : stillMs;
      setTimeout(() => void poll(signature), waitMs).unref();
    };
    process.on('SIGHUP', () => void reload());
    void poll('');
  }

  async #reload(apply: (config: Config) => unknown): Promise<void> {
    try {
      const config = await this.#read();
      const changed = startOnly.filter((key) => !isDeepStrictEqual(config[key], this.#started?.[key]));
      if (changed.length > 0) this.log.warn({ sections: changed }, 'these changes take effect at the next start');
      const { gateway, picker, envoy } = this.#started ?? config;
      const [unready] = providerErrors({ ...config, picker, envoy });
      if (unready)
        throw new Error(`a provider must wait for a restart: with the settings of the last start, ${unready.message}`);
      await apply({ ...config, gateway, picker });
      this.isCurrent = true;
      this.log.info({ models: config.models.length, keys: config.keys.length }, 'config reloaded');
    } catch (error) {
      this.#reject(error);
    }
  }

  #reject(error: unknown): void {
    this.isCurrent = false;
    this.log.error({ cause: messageOf(error) }, 'config rejected; the last good one stays in force');
  }

  async #read(): Promise<Config> {
    this.#readSignature = await this.#signature();
    const text = await readYamlText(this.options.file);
    const config = this.#parse(text);
    await this.#lastGood?.write({ file: resolve(this.options.file), text }).catch((error: unknown) => {
      this.log.warn({ cause: messageOf(error) }, 'cannot keep a copy of the config');
    });
    return config;
  }

  #parse(text: string): Config {
    const { file, checkHost } = this.options;
    const loaded = parseConfig(file, text, this.options);
    loaded.reject(checkHost(loaded.config));
    for (const warning of loaded.warnings) this.log.warn(warning);
    return loaded.config;
  }

  /** Follows links, so a file swapped in by rename or by a mounted volume counts as a change. */
  async #signature(): Promise<string> {
    const stats = await stat(this.options.file).catch(() => undefined);
    return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : 'missing';
  }
}
