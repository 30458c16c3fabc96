import { defineConfig } from 'vitest/config';

/** A folder of tests that start real processes. */
const suite = (name: string, globalSetup: string[] = []) => ({
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    globalSetup: ['test/harness/install-envoy.ts', 'test/harness/make-empty-store.ts', ...globalSetup],
    setupFiles: ['test/harness/midnight.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
  },
});

/** For files that each fill the machine, and would starve each other of heartbeats. */
const alone = ({ test }: ReturnType<typeof suite>) => ({ test: { ...test, fileParallelism: false } });

export default defineConfig({
  test: {
    maxWorkers: 2,
    maxConcurrency: 8,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['{agent,common,control,deploy,envoy,picker,test/bench}/**/*.test.ts'],
          testTimeout: 120_000,
        },
      },
      suite('docs'),
      suite('e2e'),
      suite('failures'),
      alone(suite('portal')),
      alone(suite('soak')),
      alone(suite('fleet')),
      alone(suite('pickers', ['test/harness/install-stores.ts'])),
      alone(suite('chaos', ['test/harness/install-stores.ts'])),
      suite('stores', ['test/harness/install-stores.ts']),
      alone(suite('monitoring', ['test/harness/install-stores.ts', 'test/harness/install-prometheus.ts'])),
      suite('deploy', ['test/harness/install-stores.ts']),
      suite('production'),
      suite('engines', ['test/harness/install-llamacpp.ts']),
    ],
  },
});
