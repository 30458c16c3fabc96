import { defineConfig } from 'vitest/config';

const realProcesses = { testTimeout: 60_000, hookTimeout: 60_000, expect: { poll: { timeout: 20_000, interval: 25 } } };
const forGateways = ['test/harness/install-envoy.ts', 'test/harness/make-empty-store.ts'];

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
      {
        test: {
          name: 'e2e',
          include: ['test/e2e/**/*.test.ts'],
          globalSetup: forGateways,
          ...realProcesses,
        },
      },
      {
        test: {
          name: 'stores',
          include: ['test/stores/**/*.test.ts'],
          globalSetup: [...forGateways, 'test/harness/install-stores.ts'],
          setupFiles: 'test/harness/midnight.ts',
          ...realProcesses,
        },
      },
      {
        test: {
          name: 'engines',
          include: ['test/engines/**/*.test.ts'],
          globalSetup: [...forGateways, 'test/harness/install-llamacpp.ts'],
          ...realProcesses,
        },
      },
    ],
  },
});
