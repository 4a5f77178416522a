import { expect, test } from 'vitest';
import { range } from '@hccl/base';
import { parseShape } from '@hccl/cluster';
import { loadFabric } from '@hccl/fabric';
import { Catalog } from '@hccl/schedule';
import { FP32_SUM } from '../vendors/call.js';
import { Subject } from './subject.js';

const catalog = new Catalog();
const GIGABYTE = { bytes: 1e9, timeUs: 1, elementBytes: 4, data: FP32_SUM };

function predictedMs(sweep, point, { interServer = {}, leaf = undefined } = {}) {
  const fabric = loadFabric({ extends: 'gpu', interServer: { bandwidthGBps: 10, ...interServer }, leaf });
  return new Subject({ vendor: 'nccl', ...sweep }, fabric, catalog).predictedUs(point) / 1000;
}

// In an all-reduce of two ranks, each sends the whole gigabyte, which takes 100 ms on a NIC of its own.
test.each([
  ['a NIC each', {}, 100],
  ['two to a NIC', { interServer: { nicsPerServer: 2 } }, 200],
  ['one uplink of 8 GB/s', { leaf: { servers: 1, uplinkGBps: 8 } }, 500],
])('four groups at once, with %s', (_, wiring, ms) => {
  const split = { world: parseShape('2x4'), groups: range(4).map((device) => [device, 4 + device]) };
  const sweep = { operation: 'allReduce', topology: parseShape('2x1'), algorithm: 'ring', split };
  expect(predictedMs(sweep, GIGABYTE, wiring) / ms).toBeCloseTo(1, 1);
});

test('an uneven all-to-all sends its own counts', () => {
  const sweep = { operation: 'allToAllV', topology: parseShape('2x1'), algorithm: 'library' };
  expect(predictedMs(sweep, GIGABYTE) / 50).toBeCloseTo(1, 1);
  expect(predictedMs(sweep, { ...GIGABYTE, countOf: (from, to) => (from === to ? 0 : 0.25e9) }) / 100).toBeCloseTo(
    1,
    1,
  );
});
