// The times in here come from textbook formulas, and not from our model.
import { expect, test } from 'vitest';
import { KIB, MIB, range } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { fileOf, loadFabric } from '@hccl/fabric';
import { Catalog } from '@hccl/schedule';
import { evidenceFor } from '../evidence.js';
import { FP32_SUM } from '../vendors/call.js';
import { calibrate, compareSweeps } from './calibrate.js';
import { doubtsAbout } from './doubts.js';

const catalog = new Catalog();
const SIZES = range(10).map((i) => 4 * KIB * 4 ** i);

function sweep(vendor, operation, shape, timeOf, algorithm = 'library') {
  const topology = parseShape(shape);
  const points = SIZES.map((bytes) => ({
    bytes,
    timeUs: timeOf(bytes, topology.length),
    elementBytes: 4,
    data: FP32_SUM,
  }));
  return { file: `${shape}.log`, vendor, operation, topology, algorithm, points };
}

/** As `hccl plan` would get it, from the file. */
const saved = ({ fabric }) => loadFabric(JSON.parse(JSON.stringify(fileOf(fabric))));

test('two node counts give the rate of the network, and predict a third and another collective', () => {
  // Each of two rings has a NIC of 12 GB/s.
  const ring = (bytes, ranks) => 25 + (ranks - 1) * (6 + bytes / ranks / 24_000);
  const calibration = calibrate(
    ['2x2', '4x2'].map((shape) => sweep('nccl', 'allGather', shape, ring)),
    undefined,
    catalog,
  );
  const fabric = saved(calibration);
  expect(calibration.errorPercent).toBeLessThan(3);
  expect(fabric.interServer.bandwidthGBps).toBeCloseTo(12, 0);
  expect(
    compareSweeps(
      fabric,
      calibration.sweeps.map((each) => each.sweep),
      catalog,
    ).errorPercent,
  ).toBeCloseTo(calibration.errorPercent, 6);
  expect(compareSweeps(fabric, [sweep('nccl', 'reduceScatter', '12x2', ring)], catalog).errorPercent).toBeLessThan(8);
});

test('a cliff becomes a regime, an odd row does not bend the fit, and what no log crosses is kept', () => {
  const cliff = (bytes) => (bytes < MIB ? 8 : 140) + (2 * bytes) / 4 / 15_000;
  const odd = (bytes) => cliff(bytes) * (bytes === 64 * MIB ? 3 : 1);
  const base = loadFabric({ extends: 'a2', leaf: { servers: 4, oversubscription: 2 } });
  const fabric = saved(calibrate([sweep('hccl', 'allReduce', '4', odd)], base, catalog));
  expect(compareSweeps(fabric, [sweep('hccl', 'allReduce', '4', cliff)], catalog).errorPercent).toBeLessThan(4);
  expect(fabric).toMatchObject({ library: 'a2', interServer: base.interServer, leaf: base.leaf });
});

test('a log of a named algorithm predicts another', () => {
  const byRing = (bytes, ranks) => 2 * (ranks - 1) * (40 + bytes / ranks / 10_000);
  const byHalving = (bytes, ranks) => 2 * Math.log2(ranks) * 40 + (2 * (ranks - 1) * bytes) / ranks / 10_000;
  const fabric = saved(
    calibrate(
      ['2x1', '8x1'].map((shape) => sweep('hccl', 'allReduce', shape, byRing, 'ring')),
      undefined,
      catalog,
    ),
  );
  expect(
    compareSweeps(fabric, [sweep('hccl', 'allReduce', '8x1', byHalving, 'rhd')], catalog).errorPercent,
  ).toBeLessThan(8);
});

test('the product is told by its rates, and two vendors are refused', () => {
  const at = (bytesPerUs, vendor = 'hccl') => sweep(vendor, 'allReduce', '2', (bytes) => 10 + bytes / bytesPerUs);
  expect([17_000, 130_000].map((rate) => calibrate([at(rate)], undefined, catalog).fabric.library)).toEqual([
    'a2',
    'a3',
  ]);
  expect(() => calibrate([at(1000), at(1000, 'nccl')], undefined, catalog)).toThrow(/each cluster by itself/);
});

const linear = (bytes) => 20 + bytes / 10_000;
const evidenceOn = (fabric, shape, bytes = MIB) => evidenceFor(fabric, 'allreduce', parseShape(shape), bytes).kind;

test('a fitted file counts as measured in any layout, until a figure in it is edited', () => {
  const file = fileOf(calibrate([sweep('nccl', 'allReduce', '2x2', linear)], undefined, catalog).fabric);
  const reordered = { description: 'ours', ...Object.fromEntries(Object.entries(file).reverse()) };
  const edited = { ...file, interServer: { ...file.interServer, bandwidthGBps: 1 } };
  expect([file, reordered, edited].map((each) => evidenceOn(loadFabric(each), '2x2'))).toEqual([
    'measured',
    'measured',
    'extrapolated',
  ]);
});

test('logs of one server and of single devices do not cover several servers of several devices', () => {
  const sweeps = ['1x4', '4x1'].map((shape) => sweep('nccl', 'allReduce', shape, linear));
  const fabric = saved(calibrate(sweeps, undefined, catalog));
  expect(['1x4', '4x1', '4x4'].map((shape) => evidenceOn(fabric, shape))).toEqual([
    'measured',
    'measured',
    'extrapolated',
  ]);
});

test("a lone size and another vendor's base are doubted", () => {
  const whole = sweep('nccl', 'allReduce', '2x2', linear);
  const lone = { ...whole, points: whole.points.slice(4, 5) };
  expect(doubtsAbout([whole], loadFabric({ extends: 'gpu', leaf: { servers: 1, uplinkGBps: 5 } }))).toEqual([]);
  expect(doubtsAbout([lone], loadFabric('a2'))).toEqual([
    expect.stringMatching(/logs are of NCCL.*mesh wiring.*extend gpu/),
    expect.stringMatching(/sizes of allReduce are too alike/),
  ]);
  expect(evidenceOn(saved(calibrate([lone], undefined, catalog)), '2x2')).toBe('extrapolated');
});
