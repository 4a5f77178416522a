// Files that release 0.1.5 wrote, which every later one must open. The fabric was fitted to invented times.
import { simulate } from 'hccl-node/algorithms';
import { expect, test } from 'vitest';
import { hccl, hcclJson, inRepository } from './support/index.js';

const [fabric, workload, baseline] = ['fitted-fabric', 'workload', 'baseline'].map((name) =>
  inRepository(`test/stored/${name}.json`),
);

test.each([
  [2 ** 10, 205.7473],
  [2 ** 20, 403.0692],
  [2 ** 28, 34285.6004],
])('a fitted fabric gives its time for %i bytes', (bytes, us) => {
  const { predictedUs } = simulate('mesh+ring', { collective: 'allreduce', shape: '4x4', bytes, fabric });
  expect(predictedUs).toBeCloseTo(us, 3);
});

test('a workload gives its time by calls', async () => {
  const { results } = await hcclJson(`replay ${workload} --shape 2x4 --algo ring --method calls`);
  expect(results[0].predictedUs).toBeCloseTo(210766.86, 1);
});

test('a baseline is met', async () => {
  const flags = `--shape 2x4 --fabric ${fabric} --algo ring,mesh --baseline ${baseline} --threshold 0.001 --json`;
  const { status, stdout, stderr } = await hccl(`replay ${workload} ${flags}`);
  expect([status, stderr.match(/ ok$/gm)?.length]).toEqual([0, 2]);
  expect(JSON.parse(stdout).results[0].predictedUs).toBeCloseTo(259229.17, 1);
});
