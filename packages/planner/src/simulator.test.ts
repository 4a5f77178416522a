import { median } from '@hccl/base';
import { parseAlgoSetting, parseShape } from '@hccl/cluster';
import { loadFabric } from '@hccl/fabric';
import { Catalog, offers, PATTERNS } from '@hccl/schedule';
import { expect, test } from 'vitest';
import { estimateRound } from './estimate.js';
import { hcclAlgoLines, hcclChoice } from './hccl-rule.js';
import { lowerBoundUs } from './lower-bound.js';
import { simulate } from './public.js';
import { Selector } from './selector.js';
import { simulateOneServer, simulateRound } from './simulator.js';
import { problemOfBytes } from './sizes.js';

const MiB = 2 ** 20;
const catalog = new Catalog();
const FLAT = catalog.flatNames;
const PAIRS = FLAT.flatMap((inner) => FLAT.map((outer) => catalog.get(`${inner}+${outer}`)));
const a2 = loadFabric('a2');
const problem = (collective, shape, bytes) => problemOfBytes(collective, parseShape(shape), bytes, 4, 0);
// A byte takes 0.001 µs.
const simple = (wiring, overrides = []) => ({
  extends: 'a2',
  intraServer: { wiring, bandwidthGBps: 1, latencyUs: 10 },
  overrides,
});

test.each([
  ['ring', 'allreduce', simple('mesh'), 512, 6 * (10 + 0.128)],
  ['ring', 'allreduce', simple('mesh'), 4 * MiB, 10 + (6 * MiB) / 1000],
  ['ring', 'allreduce', simple('mesh', [{ ranks: [2, 3], bandwidthGBps: 0.25 }]), 4 * MiB, 10 + (6 * MiB) / 250],
  ['mesh', 'allreduce', simple('mesh'), 4 * MiB, 10 + (2 * MiB) / 1000],
  ['mesh', 'allreduce', simple('switch'), 4 * MiB, 10 + (6 * MiB) / 1000],
  ['rhd', 'allreduce', simple('switch'), 4096, 4 * 10 + 1.5 * 4.096],
  ['rd', 'allreduce', simple('switch'), 4096, 2 * (10 + 4.096)],
  ['star', 'gather', simple('switch'), 4 * MiB, 10 + (3 * MiB) / 1000],
  ['star', 'gather', simple('mesh'), 4 * MiB, 10 + MiB / 1000],
  ['pairwise', 'alltoall', simple('mesh'), 4096, 3 * (10 + 1.024)],
  ['ring', 'allreduce', simple('mesh'), 192 * MiB, 3 * (10 + (96 * MiB) / 1000)],
])('%s %s on 4 ranks costs what the textbook says (%#)', (algorithm, collective, fabric, bytes, byHand) => {
  expect(simulate(algorithm, { collective, shape: 4, bytes, fabric }).predictedUs / byHand).toBeCloseTo(1, 2);
});

test('auto is near the best, the estimate near the simulator, and nothing beats the lower bound', () => {
  const ratios = [];
  for (const fabric of [a2, loadFabric({ extends: 'a2', intraServer: { wiring: 'switch' } })]) {
    for (const shape of ['1x8', '2x4', '3x2', '5x1']) {
      for (const each of PATTERNS.flatMap((pattern) =>
        [1024, MiB, 4 * MiB].map((bytes) => problem(pattern, shape, bytes)),
      )) {
        const selector = new Selector(catalog, each.topology, fabric, 64 * MiB);
        const times = selector
          .candidates(each)
          .map(({ algorithm, ms }) => [simulateRound(algorithm, each, fabric).ms, ms]);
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
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '12x4', 12 * MiB)];
  expect(simulateOneServer(algorithm, each, a2).ms / simulateRound(algorithm, each, a2).ms).toBeCloseTo(1, 1);
});

test.each(['rhd', 'mesh', 'mesh+nhr', 'mesh+mesh', 'mesh+rhd'])('the estimate by steps stands in for %s', (name) => {
  const [algorithm, each] = [catalog.get(name), problem('allReduce', '8x4', 8 * MiB)];
  expect(simulateOneServer(algorithm, each, a2)).toBeUndefined();
  expect(
    Math.abs(estimateRound(algorithm, each, a2).likelyMs / simulateRound(algorithm, each, a2).ms - 1),
  ).toBeLessThan(0.15);
});

test('bare algorithms have schedules of their own', () => {
  const each = problem('allReduce', '3x2', 6 * MiB);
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
  const each = problem(collective, shape, 16 * MiB);
  expect(
    new Selector(
      catalog,
      each.topology,
      a2,
      64 * MiB,
      parseAlgoSetting(text, () => {}),
    ).byDefault(each).name,
  ).toMatch(name);
});

test("HCCL's own rule, and only lines that a real cluster takes", () => {
  const pick = (collective, shape, bytes, fabric = 'a2') =>
    hcclChoice(problem(collective, shape, bytes), loadFabric(fabric)).algorithm;
  expect(pick('allReduce', '3x8', MiB)).toBe('mesh+ring');
  expect(pick('allReduce', '4x8', 31 * MiB)).toBe('mesh+nhr');
  expect(pick('allReduce', '4x8', 32 * MiB)).toBe('pipeline');
  expect(pick('broadcast', '3x8', MiB)).toBe('mesh+rhd');
  expect(pick('allReduce', '8+2', MiB)).toBe('ring');
  expect(pick('allReduce', '1x8', MiB, '910a')).toBe('rd');
  expect(hcclAlgoLines(problem('reduce', '4x8', MiB), a2).map(({ line }) => line)).toEqual([
    'reduce=level0:NA;level1:ring',
    'reduce=level0:NA;level1:H-D_R',
  ]);
  expect(hcclAlgoLines(problem('reduce', '1x8', MiB), a2)).toEqual([]);
});
