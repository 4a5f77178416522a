import { expect, test } from 'vitest';
import { parseAlgoSetting, roundSizesOf } from '@hccl/settings';
import { MIB } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric, networkOf } from '@hccl/fabric';
import { Catalog } from '@hccl/schedule';
import { Estimate } from './estimate.js';
import { simulateOneCell } from './one-cell.js';
import { Predictor } from './predictor.js';
import { simulate } from './public.js';
import { Selector } from './selector.js';
import { simulateRound } from './simulator.js';
import { problemOfBytes } from './sizes.js';
import { FP32_SUM } from './vendors/call.js';

const catalog = new Catalog();
const SIZES = roundSizesOf();
const networkOn = (fabric, { topology }) => networkOf(loadFabric(fabric), topology);
const problem = (collective, shape, bytes) => problemOfBytes(collective, parseShape(shape), bytes, 4, 0);
// A byte takes 0.001 µs.
const simple = (wiring, overrides = []) => ({
  extends: 'a2',
  intraServer: { wiring, bandwidthGBps: 1, latencyUs: 10 },
  overrides,
});

test.each([
  ['ring', 'allreduce', simple('mesh'), 512, 6 * (10 + 0.128)],
  ['ring', 'allreduce', simple('mesh'), 4 * MIB, 10 + (6 * MIB) / 1000],
  ['ring', 'allreduce', simple('mesh', [{ ranks: [2, 3], bandwidthGBps: 0.25 }]), 4 * MIB, 10 + (6 * MIB) / 250],
  ['mesh', 'allreduce', simple('mesh'), 4 * MIB, 10 + (2 * MIB) / 1000],
  ['mesh', 'allreduce', simple('switch'), 4 * MIB, 10 + (6 * MIB) / 1000],
  ['rhd', 'allreduce', simple('switch'), 4096, 4 * 10 + 1.5 * 4.096],
  ['rd', 'allreduce', simple('switch'), 4096, 2 * (10 + 4.096)],
  ['star', 'gather', simple('switch'), 4 * MIB, 10 + (3 * MIB) / 1000],
  ['star', 'gather', simple('mesh'), 4 * MIB, 10 + MIB / 1000],
  ['pairwise', 'alltoall', simple('mesh'), 4096, 3 * (10 + 1.024)],
  ['ring', 'allreduce', simple('mesh'), 192 * MIB, 3 * (10 + (96 * MIB) / 1000)],
])('%s %s on 4 ranks costs what the textbook says (%#)', (algorithm, collective, fabric, bytes, byHand) => {
  expect(simulate(algorithm, { collective, shape: 4, bytes, fabric }).predictedUs / byHand).toBeCloseTo(1, 2);
});

test.each(['ring', 'double-ring', 'mesh+ring', 'pipeline'])('one server stands for all in %s', (name) => {
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '12x4', 12 * MIB)];
  expect(
    simulateOneCell(algorithm, each, networkOn('a2', each)).ms /
      simulateRound(algorithm, each, networkOn('a2', each)).ms,
  ).toBeCloseTo(1, 1);
});

test.each(['ring', 'pipeline'])('one leaf stands for all in %s', (name) => {
  const fabric = { extends: 'a2', interServer: { nicsPerServer: 1 }, leaf: { servers: 2, oversubscription: 8 } };
  const network = networkOf(loadFabric(fabric), parseShape('12x2'));
  const [algorithm, each] = [catalog.get(name), problemOfBytes('allReduce', network.topology, 12 * MIB, 4, 0)];
  expect(simulateOneCell(algorithm, each, network).ms / simulateRound(algorithm, each, network).ms).toBeCloseTo(1, 1);
});

test.each(['rhd', 'mesh', 'mesh+nhr', 'pipeline'])('larger chunks stand in for the real ones in %s', (name) => {
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '2x4', 64 * MIB)];
  const [exact, coarse] = [Infinity, 5000].map((budget) =>
    new Predictor(networkOn('a2', each), SIZES).predict(algorithm, each, budget),
  );
  expect([coarse.simulated, coarse.work < exact.work / 2]).toEqual([true, true]);
  expect(coarse.predictedUs / exact.predictedUs).toBeCloseTo(1, 1);
});

test.each(['rhd', 'mesh', 'mesh+nhr', 'mesh+mesh', 'mesh+rhd'])('the estimate by steps stands in for %s', (name) => {
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '8x4', 8 * MIB)];
  const errorOn = (fabric) => {
    const network = networkOn(fabric, each);
    return Math.abs(new Estimate(algorithm, each, network).likelyMs / simulateRound(algorithm, each, network).ms - 1);
  };
  expect(errorOn({ extends: 'a2', interServer: { latencyUs: 60, stepUs: 0 } })).toBeLessThan(0.15);
  // Where steps have a cost, they overlap less than the estimate takes them to.
  expect(errorOn('a2')).toBeLessThan(1 / 3);
});

test('bare algorithms have schedules of their own', () => {
  const each = problem('allReduce', '3x2', 6 * MIB);
  const offered = catalog.offering('allReduce', each.topology);
  expect(new Set(offered.map((algorithm) => new Estimate(algorithm, each, networkOn('a2', each)).likeness)).size).toBe(
    offered.length,
  );
});

test.each([
  ['level0:NA;level1:NB', 'allReduce', '4x4', /\+nb$/],
  ['level0:ring;level1:H-D_R', 'allGather', '4x4', /^ring\+rhd$/],
  ['broadcast=level1:NHR/allreduce=level1:pipeline', 'allReduce', '4x4', /^pipeline$/],
  ['level1:AHC', 'allReduce', '2x2x2', /^ahc$/],
  ['level0:NA;level1:ring;level2:NHR', 'allReduce', '3x2x2', /\+ring\+nhr$/],
  ['level0:NA;level1:pairwise', 'allToAll', '2x4', /^pairwise$/],
  ['level0:NA;level1:pairwise', 'allReduce', '1x8', /^mesh$/],
  ['bruck', 'allReduce', '1x8', /^mesh$/],
])('HCCL_ALGO=%s runs %s on %s as %s', (text, collective, shape, name) => {
  const each = problem(collective, shape, 16 * MIB);
  expect(
    new Selector(
      catalog,
      each.topology,
      networkOn('a2', each),
      SIZES,
      parseAlgoSetting(text, () => {}),
    ).resolve(undefined, each, FP32_SUM).name,
  ).toMatch(name);
});
