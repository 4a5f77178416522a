import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KIB, MIB } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric, networkOf } from '@hccl/fabric';
import { Catalog, defineAlgorithm, offers } from '@hccl/schedule';
import { parseAlgoSetting } from '@hccl/settings';
import { ClusterModel } from './cluster-model.js';
import { simulate } from './public.js';
import { BUDGET } from './round-model.js';
import { simulateRound } from './simulator.js';
import { problemOfBytes } from './sizes.js';
import { FP32_SUM } from './vendors/call.js';

const catalog = new Catalog();
const modelOf = (fabric, shape, settings) =>
  new ClusterModel({ network: networkOf(loadFabric(fabric), parseShape(shape)), catalog, settings });

/** One round, with its time when every rank and every chunk is simulated. */
function roundOf(name, collective, shape, bytes, fabric = 'a2') {
  const { network, topology, predictor } = modelOf(fabric, shape);
  const [algorithm, problem] = [catalog.get(name), problemOfBytes(collective, topology, bytes, 4, 0)];
  if (!offers(algorithm, collective, topology)) return undefined;
  return { network, round: predictor.roundOf(algorithm, problem), exactMs: simulateRound(algorithm, problem, network) };
}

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

const WITHOUT_SYMMETRY = { extends: 'a2', overrides: [{ ranks: [0, 1], latencyUs: 5 }] };
const LEAVES = { extends: 'a2', interServer: { nicsPerServer: 1 }, leaf: { servers: 2, oversubscription: 8 } };

test('a simulation of one rank of each symmetry class gives the time of all', () => {
  const cases = fc.record({
    name: fc.constantFrom(...catalog.bare.map(({ name }) => name), 'multi-ring', 'mesh+ring', 'mesh+nhr', 'ring+tree'),
    collective: fc.constantFrom('allReduce', 'allGather', 'reduceScatter', 'allToAll'),
    shape: fc.constantFrom('8', '6x1', '4x4', '6x2', '2x3x2', '2x16', '4+2'),
    bytes: fc.constantFrom(3 * KIB, 1_000_000, 12 * MIB, 20_000_000),
    fabric: fc.constantFrom('a2', 'a3', 'gpu', LEAVES, simple('mesh', [{ ranks: [2], bandwidthGBps: 0.1 }])),
  });
  const check = ({ name, collective, shape, bytes, fabric }) => {
    const each = roundOf(name, collective, shape, bytes, fabric);
    fc.pre(each !== undefined);
    expect(Math.abs(each.round.predict(each.network, Infinity).ms / each.exactMs - 1)).toBeLessThan(0.01);
  };
  fc.assert(fc.property(cases, check), { seed: 1, numRuns: 100 });
});

test.each([
  ['ring', '8', 'a2', 1],
  ['ring', '12x4', 'a2', 4],
  ['ring+tree', '12x4', 'gpu', 12],
  ['pipeline', '12x2', LEAVES, 4],
  ['rhd', '4x4', 'a2', 16],
])('%s on %s is simulated on few ranks, if it is symmetric (%#)', (name, shape, fabric, ranks) => {
  const { round, network } = roundOf(name, 'allReduce', shape, 48 * MIB, fabric);
  // Each rank sends and receives every chunk twice, but for its own part.
  expect(round.predict(network, Infinity).work / ((4 * 48 * MIB) / (128 * KIB)) / ranks).toBeCloseTo(1, 0);
});

test.each([
  ['nhr', '27x1', 8 * MIB],
  ['mesh+nhr', '12x8', 16 * MIB],
])('%s on %s, whose last part is short, keeps its time', (name, shape, bytes) => {
  const { round, network, exactMs } = roundOf(name, 'allReduce', shape, bytes);
  expect(round.predict(network, BUDGET).ms / exactMs).toBeCloseTo(1, 3);
});

test.each(['mesh+tree', 'mesh+mesh+nhr'])(
  'on a small budget, one device stands for its server on the uplink in %s',
  (name) => {
    const fabric = { extends: 'a2', leaf: { servers: 4, oversubscription: 4 } };
    const { round, network, exactMs } = roundOf(name, 'allReduce', '12x4', 16 * MIB, fabric);
    const { ms } = round.predict(network, 7000);
    expect(Math.abs(ms / exactMs - 1)).toBeLessThan(0.03);
  },
);

test('a choice does not depend on the calls before it', () => {
  const choose = (model, dtype, elementBytes) => {
    const problem = problemOfBytes('reduceScatter', model.topology, 9 * 465_984, elementBytes, 0);
    return model.resolveCall({ problem, dtype, op: 'sum' }).algorithm.name;
  };
  const [fresh, used] = [0, 1].map(() => modelOf('a2', '3x3', { bufferSizeMiB: 1 }));
  choose(used, 'int8', 1);
  expect(choose(used, 'fp64', 8)).toBe(choose(fresh, 'fp64', 8));
});

test('servers are not taken to be alike where only a device in the middle tells them apart', () => {
  // The data ends within one device's part, so only the first few servers have a share of that.
  const { round, network, exactMs } = roundOf('mesh+ring', 'allReduce', '2x64', 64 * 256 - 5 * 128, 'gpu');
  expect(round.predict(network, Infinity).ms).toBe(exactMs);
});

test('a plug-in is not taken to be symmetric', () => {
  const ring = catalog.get('ring');
  const detour = defineAlgorithm({
    name: 'detour',
    allGather(team, part) {
      ring.allGather(team, part);
      team.fencedStep();
      if (team.rank === 10) team.send(11, part(10));
      if (team.rank === 11) team.recv(10, part(10));
    },
  });
  const options = { collective: 'allgather', shape: 16, bytes: 16 * MIB, fabric: { ...simple('mesh'), groupSize: 16 } };
  expect(simulate(detour, options).predictedUs - simulate('ring', options).predictedUs).toBeCloseTo(
    20 + MIB / 1000,
    -2,
  );
});

test.each(['rhd', 'mesh', 'mesh+nhr', 'pipeline'])('larger chunks stand in for the real ones in %s', (name) => {
  const { round, network, exactMs } = roundOf(name, 'allReduce', '2x4', 64 * MIB, WITHOUT_SYMMETRY);
  const coarse = round.predict(network, 5000);
  expect([coarse.simulated, coarse.work <= 5000]).toEqual([true, true]);
  expect(coarse.ms / exactMs).toBeCloseTo(1, 1);
});

test.each(['rhd', 'mesh', 'mesh+nhr', 'mesh+mesh', 'mesh+rhd'])('the estimate by steps stands in for %s', (name) => {
  const errorOn = (fabric) => {
    const { round, network, exactMs } = roundOf(name, 'allReduce', '8x4', 8 * MIB, fabric);
    return Math.abs(round.estimate(network).ms / exactMs - 1);
  };
  expect(errorOn({ extends: 'a2', interServer: { latencyUs: 60, stepUs: 0 } })).toBeLessThan(0.15);
  // Where steps have a cost, they overlap less than the estimate takes them to.
  expect(errorOn('a2')).toBeLessThan(1 / 3);
});

test('bare algorithms have schedules of their own', () => {
  const offered = catalog.offering('allReduce', parseShape('3x2'));
  const digests = offered.map(({ name }) => roundOf(name, 'allReduce', '3x2', 6 * MIB).round.digest);
  expect(new Set(digests).size).toBe(offered.length);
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
  const model = modelOf('a2', shape, { algorithm: parseAlgoSetting(text, () => {}) });
  const problem = problemOfBytes(collective, model.topology, 16 * MIB, 4, 0);
  expect(model.resolveCall({ ...FP32_SUM, problem }).algorithm.name).toMatch(name);
});
