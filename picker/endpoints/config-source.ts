import { mkdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Address } from '../../common/address.js';
import { missingEngineKeys, unusableTls } from '../../common/config/host-checks.js';
import { parseConfig, readConfigText } from '../../common/config/load.js';
import type { Config } from '../../common/config/schema.js';
import { messageOf } from '../../common/errors.js';
import { localKeysFile } from '../../common/local-keys.js';
import type { Logger } from '../../common/logging.js';
import { StateFile } from '../../common/state-file.js';

export interface ConfigOptions {
  readonly config: string;
  readonly dataDir?: string;
  readonly auth: boolean;
  readonly listen?: Address;
  readonly metricsListen?: Address;
}

const pollMs = 250;

/** Envoy and the listeners took these at their start. */
const startOnly = ['listen', 'gateway', 'envoy', 'picker'] as const;

const lastGoodSchema = z.object({ file: z.string(), text: z.string() });

/** The config file over time. Only a file that is valid as a whole replaces the one in force. */
export class ConfigSource {
  /** Whether the file as it stands is the config in force. */
  isCurrent = true;
  #started: Config | undefined;
  #readSignature = '';
  #lastReload: Promise<void> = Promise.resolve();
  readonly #lastGood: StateFile<z.output<typeof lastGoodSchema>> | undefined;

  constructor(
    private readonly options: ConfigOptions,
    private readonly log: Logger,
  ) {
    const { dataDir } = options;
    if (dataDir !== undefined)
      this.#lastGood = new StateFile(join(dataDir, 'last-good-config.json'), 1, lastGoodSchema);
  }

  /** A restart must not turn a bad edit into an outage, so this falls back on the last good copy, if one is kept. */
  async start(): Promise<Config> {
    if (this.options.dataDir !== undefined) await mkdir(this.options.dataDir, { recursive: true, mode: 0o700 });
    try {
      this.#started = await this.#read();
    } catch (error) {
      const lastGood = await this.#lastGood?.read();
      if (lastGood?.file !== resolve(this.options.config)) throw error;
      this.#started = await this.#parse(lastGood.text);
      this.#reject(error);
    }
    const { listen = this.#started.picker.listen, metricsListen = this.#started.picker.metrics_listen } = this.options;
    return { ...this.#started, picker: { ...this.#started.picker, listen, metrics_listen: metricsListen } };
  }

  /** Reloads on SIGHUP, and once the file has changed and then stood still, since a writer may be half way through. */
  watch(apply: (config: Config) => Promise<void>): void {
    const reload = (): Promise<void> => (this.#lastReload = this.#lastReload.then(() => this.#reload(apply)));
    const poll = async (previous: string): Promise<void> => {
      const signature = await this.#signature();
      if (signature === previous && signature !== this.#readSignature) await reload();
      setTimeout(() => void poll(signature), pollMs).unref();
    };
    process.on('SIGHUP', () => void reload());
    void poll('');
  }

  async #reload(apply: (config: Config) => Promise<void>): Promise<void> {
    try {
      const config = await this.#read();
      const changed = startOnly.filter((key) => !isDeepStrictEqual(config[key], this.#started?.[key]));
      if (changed.length > 0) this.log.warn({ sections: changed }, 'these changes take effect at the next start');
      await apply({ ...config, gateway: this.#started?.gateway ?? config.gateway });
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
    const text = await readConfigText(this.options.config);
    const config = await this.#parse(text);
    await this.#lastGood?.write({ file: resolve(this.options.config), text }).catch((error: unknown) => {
      this.log.warn({ cause: messageOf(error) }, 'cannot keep a copy of the config');
    });
    return config;
  }

  async #parse(text: string): Promise<Config> {
    const { config: file, dataDir, auth } = this.options;
    const loaded = parseConfig(file, text, auth ? {} : { auth: 'none' });
    const { config } = loaded;
    loaded.reject([...missingEngineKeys(config), ...unusableTls(config, ['picker'])]);
    for (const warning of loaded.warnings) this.log.warn(warning);
    const local = dataDir === undefined ? undefined : await localKeysFile(dataDir).read();
    return { ...config, keys: [...(local?.keys ?? []), ...config.keys] };
  }

  /** Follows links, so a file swapped in by rename or by a mounted volume counts as a change. */
  async #signature(): Promise<string> {
    const stats = await stat(this.options.config).catch(() => undefined);
    return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : 'missing';
  }
}
