import { defineConfig } from 'vitest/config';

// c8 counts what Node itself loads, in every process and thread. So under it, vitest must leave our source to Node.
const coverage = process.env.NODE_V8_COVERAGE && {
  execArgv: ['--import', 'tsx'],
  server: { deps: { external: [/\/(packages\/\w+|apps\/cli)\/src\/(?!.*\.test\.ts$)/] } },
  setupFiles: ['test/support/coverage.ts'],
};

const project = (name, include, testTimeout) => ({
  extends: true,
  test: { name, include, testTimeout, hookTimeout: testTimeout, ...coverage },
});

export default defineConfig({
  test: {
    // Each test file starts many processes of its own.
    maxWorkers: 2,
    // No test changes a module, and code that V8 has compiled for one file is then fast for the next.
    isolate: false,
    projects: [
      project('main', ['{packages,apps}/*/src/**/*.test.ts', 'test/{,virtual/,workloads/}*.test.ts'], 120_000),
      project('system', ['test/system/*.test.ts'], 600_000),
    ],
  },
});
