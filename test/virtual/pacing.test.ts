// On virtual time nothing is late, so a paced call must take exactly what the fabric says: no less, and no more.
import { expect, test } from 'vitest';
import { simulate } from '@hccl/planner';
import { onVirtualRanks } from './job.js';
import { FAULT_SERVICE } from '@hccl/device';
import { callOf, sendsOf, timeOf } from './timing.js';

// At 1 GB/s, a thousand bytes take a microsecond.
const LINK = { bandwidthGBps: 1, latencyUs: 10 };
const fabricOf = (wiring, rest = {}) => ({
  intraServer: { ...LINK, wiring },
  interServer: LINK,
  hostLink: LINK,
  ...rest,
});
const MESH = fabricOf('mesh');
const SWITCH = fabricOf('switch');
const SLOW_LINK = fabricOf('mesh', { overrides: [{ ranks: [0, 1], bandwidthGBps: 0.25 }] });

test.each([
  // Each step moves one chunk, and so costs its latency and its bytes.
  ['a ring: 6 steps of 1,024 bytes', 'allReduce', 'ring', 4096, MESH, 6 * (10 + 1.024)],
  ['recursive doubling: 2 steps of 4,000 bytes', 'allReduce', 'rd', 4000, MESH, 2 * (10 + 4)],
  ['halving and doubling: a half and a quarter, twice', 'allReduce', 'rhd', 4096, MESH, 4 * 10 + 2 * (2.048 + 1.024)],
  ['a mesh, with a link for each pair', 'allGather', 'mesh', 40_000, MESH, 10 + 10],
  ['a mesh through one port', 'allGather', 'mesh', 40_000, SWITCH, 10 + 3 * 10],
  ['three senders into one port', 'gather', 'star', 4e6, SWITCH, 10 + 3 * 1000],
  ['one slow link among fast ones', 'scatter', 'star', 4e6, SLOW_LINK, 10 + 4 * 1000],
  // With many chunks in flight, only the last latency shows.
  ['a ring that is limited by bandwidth', 'allReduce', 'ring', 4_096_000, MESH, 6 * 1024 + 10],
])('on 4 ranks, %s takes the time worked out by hand', async (_, collective, algorithm, bytes, fabric, us) => {
  expect(await timeOf({ shape: 4, fabric }, callOf(collective, algorithm, bytes))).toBeCloseTo(us, 3);
  expect(simulate(algorithm, { collective, shape: 4, bytes, fabric }).predictedUs).toBeCloseTo(us, 3);
});

const CALLS = [
  ...['ring', 'double-ring', 'rhd', 'nhr', 'rd', 'tree', 'mesh+ring', 'pipeline', 'auto'].map((name) => [
    'allReduce',
    name,
  ]),
  ...['mesh', 'bruck', 'mesh+nb'].map((name) => ['allGather', name]),
  ...['mesh', 'ahc'].map((name) => ['reduceScatter', name]),
  ...['pairwise', 'mesh', 'mesh+pairwise'].map((name) => ['allToAll', name]),
  ['broadcast', 'ring'],
  ['broadcast', 'nhr'],
  ['reduce', 'tree'],
  ['scatter', 'star'],
  ['gather', 'mesh+ring'],
];

// `simulate` rounds a size down to whole blocks, and these need no rounding.
test.each([
  ['2x2', 'a2', 7680],
  ['3x2', 'a2', 2_457_600],
  ['2+3', 'a3', 4_915_200],
])("on %s and %s, calls of %i bytes take the simulator's time", async (shape, fabric, bytes) => {
  const [measured, predicted] = [{}, {}];
  for (const [collective, algorithm] of CALLS) {
    const name = `${collective} by ${algorithm}`;
    measured[name] = await timeOf({ shape, fabric }, callOf(collective, algorithm, bytes));
    predicted[name] = expect.closeTo(simulate(algorithm, { collective, shape, bytes, fabric }).predictedUs, 3);
  }
  expect(measured).toEqual(predicted);
});

test('ranks whose clocks are hours apart keep the same pace', async () => {
  const options = { shape: 4, fabric: MESH, clocksAheadMs: [0, 7_200_000, 1, 3_600_000] };
  expect(await timeOf(options, callOf('allReduce', 'ring', 4096))).toBeCloseTo(6 * (10 + 1.024), 3);
});

test('two communicators compete for one link', async () => {
  const us = await timeOf({ shape: 2, fabric: MESH }, async (comm) => {
    const calls = [comm, await comm.subComm([0, 1])].map(callOf('allReduce', 'rd', 1e6));
    return () => Promise.all(calls.map((call) => call()));
  });
  expect(us).toBeCloseTo(10 + 2 * 1000, 3);
});

test('a send, and a copy to the device, each take a latency and their bytes', async () => {
  const sending = (comm) => () => comm[comm.rank ? 'recv' : 'send'](new Uint8Array(3e6), 1 - comm.rank);
  const copying =
    ({ device }) =>
    () =>
      device.copy(device.alloc('uint8', 2e6), new Uint8Array(2e6));
  expect(await timeOf({ shape: 2, fabric: MESH }, sending)).toBeCloseTo(10 + 3000, 3);
  expect(await timeOf({ shape: 1, fabric: MESH }, copying)).toBeCloseTo(10 + 2000, 3);
});

test('a call is host-bound only if its packets are slower than the fabric', async () => {
  const isHostBound = (instant) =>
    onVirtualRanks({ shape: 2, fabric: 'a2', instant }, async (comm) => {
      await callOf('allReduce', 'ring', 4e6)(comm)();
      return (await comm.stats()).hostBound;
    });
  expect(await isHostBound(true)).toEqual([false, false]);
  expect(await isHostBound(false)).toEqual([true, true]);
});

test('a throttled link takes its new time, and no other link does', async () => {
  const timeBetween = (pair) =>
    timeOf({ shape: 3, fabric: MESH }, async (comm) => {
      const send = sendsOf([pair], 1e6)(comm);
      await send();
      await comm.device.bridge.rpc
        .remote(FAULT_SERVICE)
        .ask.throttle({ ranks: [0, 1], bandwidthGBps: 0.25, latencyUs: 500 });
      return send;
    });
  expect(await timeBetween([1, 0])).toBeCloseTo(4000 + 500, 3);
  expect(await timeBetween([1, 2])).toBeCloseTo(1000 + 10, 3);
});
