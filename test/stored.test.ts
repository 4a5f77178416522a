// Files that release 0.1.5 wrote, which every later one must open. The fabric was fitted to invented times.
import { simulate } from 'hccl-node/algorithms';
import { expect, test } from 'vitest';
import { hccl, hcclJson, inRepository, scratch } from './support/index.js';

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
  const intraServer = { bandwidthGBps: 18.3, latencyUs: 5 };
  const interServer = { bandwidthGBps: 20, latencyUs: 0, stepUs: 60 };
  const regimes = [
    { collectives: ['alltoall'], upToBytesPerRank: 370_728, callUs: 120 },
    { collectives: ['alltoall'], callUs: 66, intraServer: { efficiency: 0.75 } },
  ];
  const a2AsItWas = scratch({ 'a2.json': JSON.stringify({ intraServer, interServer, regimes }) })('a2.json');
  const { results } = await hcclJson(`replay ${workload} --shape 2x4 --fabric ${a2AsItWas} --algo ring --method calls`);
  expect(results[0].predictedUs).toBeCloseTo(210766.86, 1);
});

test('a baseline is met', async () => {
  const flags = `--shape 2x4 --fabric ${fabric} --algo ring,mesh --baseline ${baseline} --threshold 0.001 --json`;
  const { status, stdout, stderr } = await hccl(`replay ${workload} ${flags}`);
  expect([status, stderr.match(/ ok$/gm)?.length]).toEqual([0, 2]);
  expect(JSON.parse(stdout).results[0].predictedUs).toBeCloseTo(259229.17, 1);
});
