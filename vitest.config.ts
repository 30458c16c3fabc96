import { defineConfig } from 'vitest/config';

const realProcesses = { testTimeout: 60_000, hookTimeout: 60_000, expect: { poll: { timeout: 20_000, interval: 25 } } };

export default defineConfig({
  test: {
    maxWorkers: 2,
    maxConcurrency: 8,
    projects: [
      {
        test: {
          name: 'unit',
          include: ['{agent,common,deploy,envoy,picker,test/bench}/**/*.test.ts'],
          testTimeout: 120_000,
        },
      },
      {
        test: {
          name: 'e2e',
          include: ['test/e2e/**/*.test.ts'],
          globalSetup: 'test/harness/install-envoy.ts',
          ...realProcesses,
        },
      },
      {
        test: {
          name: 'engines',
          include: ['test/engines/**/*.test.ts'],
          globalSetup: ['test/harness/install-envoy.ts', 'test/harness/install-llamacpp.ts'],
          ...realProcesses,
        },
      },
    ],
  },
});
