import { Gauge, type Registry } from 'prom-client';

/** Label values, in the order of their names, and the value. Samples with the same labels add up. */
export type Sample = readonly [labels: readonly string[], value: number];

/** Returns the way to add a gauge whose series are read when Prometheus asks. */
export function sampleOnScrape(
  registry: Registry,
): (name: string, labelNames: string[], help: string, read: () => Sample[]) => void {
  return (name, labelNames, help, read) => {
    new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect() {
        this.reset();
        for (const [labels, value] of read()) this.labels(...labels).inc(value);
      },
    });
  };
}

/** Returns the way to add a gauge without labels, whose value is read when Prometheus asks. */
export function readOnScrape(registry: Registry): (name: string, help: string, read: () => number) => void {
  return (name, help, read) => sampleOnScrape(registry)(name, [], help, () => [[[], read()]]);
}
