import { Gauge, type Registry } from 'prom-client';

/** Returns the way to add a gauge without labels, whose value is read when Prometheus asks. */
export function readOnScrape(registry: Registry): (name: string, help: string, read: () => number) => void {
  return (name, help, read) => {
    new Gauge({
      name,
      help,
      registers: [registry],
      collect() {
        this.set(read());
      },
    });
  };
}
