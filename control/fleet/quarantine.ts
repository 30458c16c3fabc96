import type { NodeFacts } from '../../proto/gen/llmgw/v1/agent_link_pb.js';

/** One node's GPUs and ports that have gone wrong. Each stays out until it has been well for a while, so that it cannot flap. */
export class Quarantine {
  readonly causes = new Map<string, string>();
  readonly #wellSinceMs = new Map<string, number>();
  #last: NodeFacts | undefined;

  /** Returns the causes that are new. A port that was never up is only unused, unless a shard is counting on it. */
  review(facts: NodeFacts, inUse: readonly string[], nowMs: number, lastsMs: number): string[] {
    const well = new Set([
      ...facts.gpus.flatMap(({ uuid, faults }) => (faults.length === 0 ? uuid : [])),
      ...facts.ports.flatMap(({ name, isActive }) => (isActive ? name : [])),
    ]);
    const gpus = facts.gpus.length > 0 ? (this.#last?.gpus ?? []) : [];
    const isKnown = (device: string): boolean => facts.gpus.length > 0 || !device.startsWith('GPU-');
    const expected = [
      ...gpus.map(({ uuid }) => uuid),
      ...facts.gpus.map(({ uuid }) => uuid),
      ...(this.#last?.ports ?? []).flatMap(({ name, fabric, isActive }) => (fabric && isActive ? name : [])),
      ...inUse.filter(isKnown),
    ];
    this.#last = facts;

    const news = [...new Set(expected)].filter((device) => !well.has(device) && !this.causes.has(device));
    for (const device of news) this.causes.set(device, causeOf(device, facts));
    for (const device of this.causes.keys()) {
      if (!well.has(device)) this.#wellSinceMs.delete(device);
      else if (!this.#wellSinceMs.has(device)) this.#wellSinceMs.set(device, nowMs);
      if (nowMs - (this.#wellSinceMs.get(device) ?? Infinity) < lastsMs) continue;
      this.causes.delete(device);
      this.#wellSinceMs.delete(device);
    }
    return news.map((device) => causeOf(device, facts));
  }

  /** What is still faulty comes back at the next report. */
  lift(): void {
    this.causes.clear();
    this.#wellSinceMs.clear();
  }
}

function causeOf(device: string, { gpus }: NodeFacts): string {
  const gpu = gpus.find(({ uuid }) => uuid === device);
  if (gpu) return `GPU ${gpu.index}: ${gpu.faults.join(', ')}`;
  return device.includes(':') ? `port ${device} is down` : `${device} has vanished`;
}
