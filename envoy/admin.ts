import { setTimeout as sleep } from 'node:timers/promises';
import { type Address, formatAddress } from '../common/address.js';
import { until } from '../common/until.js';
import { flushMs } from './config-parts.js';
import { statPrefix } from './listener.js';

const logPatienceMs = 5000;

/** Envoy's admin port. */
export class EnvoyAdmin {
  constructor(private readonly address: Address) {}

  isListening(): Promise<boolean> {
    return this.#call('GET', '/ready').then(
      () => true,
      () => false,
    );
  }

  /** Whether Envoy listens, has a healthy picker, and has had its first list of engines. */
  async isReady(): Promise<boolean> {
    try {
      await this.#call('GET', '/ready');
      const stats = await this.stats('^cluster.(pickers.membership_healthy|engines.update_success)$');
      return stats.length === 2 && stats.every((value) => value > 0);
    } catch {
      return false;
    }
  }

  /**
   * Envoy exits at once on a signal, cutting streams and dropping its unsent log. This stops new connections, waits for
   * the requests in progress and for the log, and returns what was left when it gave up on each.
   */
  async drain(giveUp: AbortSignal): Promise<{ unfinished: number; isLogSent: boolean }> {
    await this.#call('POST', '/healthcheck/fail');
    await this.#call('POST', '/drain_listeners');
    for (;;) {
      const [active = 0] = await this.stats(`^http.${statPrefix}.downstream_rq_active$`);
      if (active === 0 || giveUp.aborted) {
        const isLogSent = await until(() => this.#hasSentLog(), logPatienceMs, 50);
        // Nothing tells when the last entries and spans have arrived.
        await sleep(2 * flushMs);
        return { unfinished: active, isLogSent };
      }
      await sleep(50);
    }
  }

  /** The values of those whose names match. */
  async stats(pattern: string): Promise<number[]> {
    const text = await this.#call('GET', `/stats?filter=${encodeURIComponent(pattern)}`);
    return [...text.matchAll(/: (\d+)$/gm)].map(([, value]) => Number(value));
  }

  /** A worker that is short of CPU flushes late. An Envoy before 1.39 does not count what it has sent. */
  async #hasSentLog(): Promise<boolean> {
    const [sent = Infinity] = await this.stats('^access_logs.grpc_access_log.grpc_entries_flushed$');
    const [written = 0] = await this.stats('^access_logs.grpc_access_log.logs_written$');
    return sent >= written;
  }

  async #call(method: string, path: string): Promise<string> {
    const url = `http://${formatAddress(this.address)}${path}`;
    const response = await fetch(url, { method, signal: AbortSignal.timeout(5000) });
    const text = await response.text();
    if (!response.ok) throw new Error(`Envoy answered ${response.status} to ${path}`);
    return text;
  }
}
