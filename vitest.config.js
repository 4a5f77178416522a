import { defineConfig } from 'vitest/config';

const project = (name, include, testTimeout) => ({ test: { name, include, testTimeout, hookTimeout: testTimeout } });

export default defineConfig({
  test: {
    // Each test file starts many processes of its own.
    maxWorkers: 2,
    projects: [
      project('main', ['{packages,apps}/*/src/**/*.test.ts', 'test/{,virtual/}*.test.ts'], 120_000),
      project('system', ['test/system/*.test.ts'], 600_000),
    ],
  },
});
