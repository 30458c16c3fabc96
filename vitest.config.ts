import { defineConfig } from 'vitest/config';

/** A folder of tests that start real processes. */
const suite = (name: string, globalSetup: string[] = [], setupFiles: string[] = []) => ({
  test: {
    name,
    include: [`test/${name}/**/*.test.ts`],
    globalSetup: ['test/harness/install-envoy.ts', 'test/harness/make-empty-store.ts', ...globalSetup],
    setupFiles,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 25 } },
  },
});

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
      suite('e2e'),
      suite('failures'),
      suite('soak'),
      // A fleet is a dozen processes, and two at once would starve each other of heartbeats.
      { test: { ...suite('fleet').test, fileParallelism: false } },
      suite('stores', ['test/harness/install-stores.ts'], ['test/harness/midnight.ts']),
      suite('engines', ['test/harness/install-llamacpp.ts']),
    ],
  },
});
