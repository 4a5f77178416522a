import { expect, test } from 'vitest';
import { median, MIB } from '@hccl/base';
import { parseAlgoSetting, parseShape } from '@hccl/cluster';
import { loadFabric, Network } from '@hccl/fabric';
import { Catalog, offers, PATTERNS } from '@hccl/schedule';
import { estimateRound } from './estimate.js';
import { lowerBoundUs } from './lower-bound.js';
import { simulateOneServer } from './one-server.js';
import { simulate } from './public.js';
import { Selector } from './selector.js';
import { simulateRound } from './simulator.js';
import { problemOfBytes } from './sizes.js';

const catalog = new Catalog();
const FLAT = catalog.flatNames;
const PAIRS = FLAT.flatMap((inner) => FLAT.map((outer) => catalog.get(`${inner}+${outer}`)));
const a2 = new Network(loadFabric('a2'));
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

test('auto is near the best, the estimate near the simulator, and nothing beats the lower bound', () => {
  const ratios = [];
  for (const fabric of [a2, new Network(loadFabric({ extends: 'a2', intraServer: { wiring: 'switch' } }))]) {
    for (const shape of ['1x8', '2x4', '3x2', '5x1']) {
      for (const each of PATTERNS.flatMap((pattern) =>
        [1024, MIB, 4 * MIB].map((bytes) => problem(pattern, shape, bytes)),
      )) {
        const selector = new Selector(catalog, each.topology, fabric, 64 * MIB);
        const times = selector.candidates
          .promising(each)
          .map(({ algorithm, hopefulMs }) => [simulateRound(algorithm, each, fabric).ms, hopefulMs]);
        const unlisted = shape.startsWith('1x')
          ? []
          : PAIRS.filter((pair) => offers(pair, each.collective, each.topology));
        const best = Math.min(
          ...times.map(([simulated]) => simulated),
          ...unlisted.map((pair) => simulateRound(pair, each, fabric).ms),
        );
        const where = `${each.collective} ${shape} ${each.counts}`;
        expect(simulateRound(selector.choose(each), each, fabric).ms / best, where).toBeLessThan(1.03);
        expect(lowerBoundUs(each, fabric) / 1000, where).toBeLessThanOrEqual(best * (1 + 1e-9));
        ratios.push(...times.map(([simulated, estimated]) => Math.max(simulated / estimated, estimated / simulated)));
      }
    }
  }
  expect(median(ratios)).toBeLessThan(1.1);
});

test.each(['ring', 'double-ring', 'mesh+ring', 'pipeline'])('one server stands for all in %s', (name) => {
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '12x4', 12 * MIB)];
  expect(simulateOneServer(algorithm, each, a2).ms / simulateRound(algorithm, each, a2).ms).toBeCloseTo(1, 1);
});

test.each(['rhd', 'mesh', 'mesh+nhr', 'mesh+mesh', 'mesh+rhd'])('the estimate by steps stands in for %s', (name) => {
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '8x4', 8 * MIB)];
  expect(simulateOneServer(algorithm, each, a2)).toBeUndefined();
  expect(
    Math.abs(estimateRound(algorithm, each, a2).likelyMs / simulateRound(algorithm, each, a2).ms - 1),
  ).toBeLessThan(0.15);
});

test('bare algorithms have schedules of their own', () => {
  const each = problem('allReduce', '3x2', 6 * MIB);
  const offered = catalog.offering('allReduce', each.topology);
  expect(new Set(offered.map((algorithm) => estimateRound(algorithm, each, a2).likeness)).size).toBe(offered.length);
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
      a2,
      64 * MIB,
      parseAlgoSetting(text, () => {}),
    ).byDefault(each).name,
  ).toMatch(name);
});
