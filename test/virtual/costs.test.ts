// The costs of calls, steps and peers, and shared links: by hand, in the simulator and in the engine.
import { expect, test } from 'vitest';
import { onVirtualRanks, VirtualJob } from './job.js';
import { callOf, sendsOf, timeOf } from './timing.js';
import { range } from '@hccl/base';
import { simulate } from '@hccl/planner';
import { adapterOf } from '@hccl/runtime';

// At 1 GB/s, a thousand bytes take a microsecond.
const LINK = { bandwidthGBps: 1, latencyUs: 0 };
const fabricOf = (level, rest) => ({
  intraServer: { ...LINK, wiring: 'switch', ...level },
  interServer: { ...LINK, ...level },
  ...rest,
});
// Midway between these two, on a logarithmic scale, is 10,000.
const BY_SIZE = { 1000: 20, 100_000: 40 };
const REGIMES = [
  { collectives: ['allgather'], callUs: 1000 },
  { upToBytesPerRank: 1000, callUs: 3, intraServer: { stepUs: 1 } },
  { servers: 'one', intraServer: { efficiency: 0.5 } },
];

test.each([
  [
    'each step, which many chunks do not hide',
    4,
    'allReduce',
    'ring',
    4_096_000,
    fabricOf({ stepUs: 50 }),
    6 * (50 + 1024),
  ],
  ['a step once, however many peers', 4, 'allGather', 'mesh', 40_000, fabricOf({ stepUs: 50 }), 50 + 3 * 10],
  ['each peer', 4, 'allGather', 'mesh', 40_000, fabricOf({ peerUs: 7 }), 3 * (7 + 10)],
  ['the call', 4, 'allReduce', 'rd', 4000, fabricOf({}, { callUs: 20 }), 20 + 2 * 4],
  ['a small transfer', 2, 'allReduce', 'rd', 400_000, fabricOf({ rampBytes: 100_000 }), 400 * 1.5],
  ['the regime of small calls', 2, 'allReduce', 'rd', 2000, fabricOf({ stepUs: 9 }, { regimes: REGIMES }), 3 + 1 + 2],
  ['the regime of large calls', 2, 'allReduce', 'rd', 4000, fabricOf({ stepUs: 9 }, { regimes: REGIMES }), 9 + 8],
  ["a collective's regime", 2, 'allGather', 'mesh', 3200, fabricOf({}, { regimes: REGIMES }), 1000 + 1.6],
  ["HCCL's 60 µs on an A2", '4x1', 'allReduce', 'ring', 8_192_000, 'a2', 10 + 6 * (60 + 2048 / 23)],
  [
    'a step, by its size',
    4,
    'allGather',
    'ring',
    40_000,
    fabricOf({ stepUs: 2, stepUsBySize: BY_SIZE }),
    3 * (2 + 30 + 10),
  ],
  ['a step below those sizes', 2, 'allReduce', 'rd', 100, fabricOf({ stepUsBySize: BY_SIZE }), 20 + 0.1],
  ['a step above those sizes', 2, 'allReduce', 'rd', 4e6, fabricOf({ stepUsBySize: BY_SIZE }), 40 + 4000],
  [
    'a reduction',
    4,
    'allReduce',
    'ring',
    4_096_000,
    fabricOf({ stepUs: 50, reduceSlowdown: 2 }),
    6 * 50 + 3 * (3 + 1) * 1024,
  ],
  ['one peer', 5, 'allGather', 'ring', 80_000, fabricOf({ peerSlowdown: 0.5 }), 4 * 16],
  ['four peers', 5, 'allGather', 'mesh', 80_000, fabricOf({ peerSlowdown: 0.5 }), 4 * 16 * (1 + 0.5 * 2)],
  [
    'halving, whose steps wait for each other',
    8,
    'reduceScatter',
    'rhd',
    8_192_000,
    fabricOf({ latencyUs: 3 }),
    3 * 3 + 7 * 1024,
  ],
  ['doubling, likewise', 8, 'allGather', 'rhd', 8_192_000, fabricOf({ latencyUs: 3 }), 3 * 3 + 7 * 1024],
])('%s costs what it does by hand', async (_, shape, collective, algorithm, bytes, fabric, us) => {
  expect(await timeOf({ shape, fabric }, callOf(collective, algorithm, bytes))).toBeCloseTo(us, 3);
  expect(simulate(algorithm, { collective, shape, bytes, fabric }).predictedUs).toBeCloseTo(us, 3);
});

test('HCCL pays its steps again for each buffer, and NCCL does not; neither pays again for a call or a send', async () => {
  const [bytes, fabric] = [3 * 2 ** 20, fabricOf({ stepUs: 50 }, { callUs: 20 })];
  const timeOn = (given, work) => timeOf({ shape: 2, fabric: given, bufferSizeMiB: 1 }, work);
  const allReduce = callOf('allReduce', 'rd', bytes);
  expect(await timeOn(fabric, allReduce)).toBeCloseTo(20 + 3 * 50 + bytes / 1000, 3);
  expect(await timeOn({ ...fabric, library: 'nccl' }, allReduce)).toBeCloseTo(20 + 50 + bytes / 1000, 3);
  expect(await timeOn(fabric, sendsOf([[0, 1]], bytes))).toBeCloseTo(20 + 50 + bytes / 1000, 3);
});

test('a bundle pays once, and a barrier not at all', async () => {
  const us = await timeOf({ shape: 2, fabric: fabricOf({ stepUs: 50 }, { callUs: 20 }) }, (comm) => {
    const calls = range(4).map(() => callOf('allReduce', 'rd', 1024)(comm));
    return () => Promise.all([comm.barrier(), comm.group(() => calls.forEach((call) => call()))]);
  });
  expect(us).toBeCloseTo(20 + 50 + 4.096, 3);
});

const SLOW = { dilation: 100 };
const leaves = (leaf, interServer) => ({ intraServer: LINK, interServer: { ...LINK, ...interServer }, leaf });
const ACROSS = range(4).map((rank) => [rank, rank + 4]);

test.each([
  ['one pair across an uplink', '2x4', leaves({ servers: 1, oversubscription: 4 }), ACROSS.slice(0, 1), 1],
  ['four pairs across an uplink', '2x4', leaves({ servers: 1, oversubscription: 4 }), ACROSS, 4],
  ['four pairs across half as much oversubscription', '2x4', leaves({ servers: 1, oversubscription: 2 }), ACROSS, 2],
  ['four pairs across an uplink that has room for all', '2x4', leaves({ servers: 1, uplinkGBps: 4 }), ACROSS, 1],
  [
    'two pairs each way',
    '2x4',
    leaves({ servers: 1, uplinkGBps: 1 }),
    [
      [0, 4],
      [1, 5],
      [6, 2],
      [7, 3],
    ],
    2,
  ],
  [
    'four pairs inside a leaf',
    '4x2',
    leaves({ servers: 2, uplinkGBps: 1 }),
    [
      [0, 2],
      [1, 3],
      [4, 6],
      [5, 7],
    ],
    1,
  ],
  [
    'the same pairs, with the servers placed otherwise',
    '4x2',
    leaves({
      servers: [
        ['server-0', 'server-2'],
        ['server-1', 'server-3'],
      ],
      uplinkGBps: 1,
    }),
    [
      [0, 2],
      [1, 3],
      [4, 6],
      [5, 7],
    ],
    4,
  ],
  [
    'two leaves into one downlink',
    '3x2',
    leaves({ servers: 1, uplinkGBps: 1 }),
    [
      [0, 4],
      [2, 5],
    ],
    2,
  ],
  [
    'neighbours on one NIC',
    '2x4',
    leaves(undefined, { nicsPerServer: 2 }),
    [
      [0, 4],
      [1, 6],
    ],
    2,
  ],
  [
    'devices on two NICs',
    '2x4',
    leaves(undefined, { nicsPerServer: 2 }),
    [
      [0, 4],
      [2, 6],
    ],
    1,
  ],
  [
    'one NIC for a fast level and a slow one',
    '2x2x1',
    { ...leaves(), interPod: { ...LINK, bandwidthGBps: 0.5 } },
    [
      [0, 1],
      [0, 2],
    ],
    3,
  ],
  [
    'an override of another level',
    '2x2',
    { ...leaves(), overrides: [{ ranks: [0], level: 'intraServer', bandwidthGBps: 0.1 }] },
    [[0, 2]],
    1,
  ],
  [
    'an override of this level',
    '2x2',
    { ...leaves(), overrides: [{ ranks: [0], level: 'interServer', bandwidthGBps: 0.2 }] },
    [[0, 2]],
    5,
  ],
])('%s take the time worked out by hand', async (_, shape, fabric, pairs, times) => {
  expect(await timeOf({ ...SLOW, shape, fabric }, sendsOf(pairs, 4 * 2 ** 17))).toBeCloseTo(times * 524.288, 3);
});

test("a crossing adds the leaf's latency, and clocks need not agree", async () => {
  const fabric = leaves({ servers: 1, uplinkGBps: 1, latencyUs: 30 }, { latencyUs: 5 });
  const options = { ...SLOW, shape: '2x2', fabric, clocksAheadMs: [7_200_000, 0, 1, 3_600_000] };
  expect(
    await timeOf(
      options,
      sendsOf(
        [
          [0, 2],
          [1, 3],
        ],
        500_000,
      ),
    ),
  ).toBeCloseTo(35 + 1000, 3);
});

test('sub-communicators compete for an uplink', async () => {
  const us = await timeOf({ ...SLOW, shape: '2x2', fabric: leaves({ servers: 1, uplinkGBps: 1 }) }, async (comm) =>
    callOf('allReduce', 'rd', 1e6)(await comm.split(comm.rank % 2)),
  );
  expect(us).toBeCloseTo(2000, 3);
});

test("on shared links, with every cost, calls take the simulator's time", async () => {
  const [shape, bytes] = ['4x2', 1_100_800];
  const costs = {
    stepUs: 20,
    stepUsBySize: BY_SIZE,
    peerUs: 3,
    rampBytes: 4096,
    reduceSlowdown: 0.2,
    peerSlowdown: 0.1,
  };
  const interServer = { bandwidthGBps: 2, latencyUs: 4, ...costs, nicsPerServer: 1 };
  const fabric = {
    callUs: 15,
    intraServer: { bandwidthGBps: 8, latencyUs: 1 },
    interServer,
    leaf: { servers: 2, oversubscription: 3 },
  };
  for (const [collective, algorithm] of [
    ['allReduce', 'auto'],
    ['allReduce', 'rhd'],
    ['allReduce', 'multi-ring'],
    ['allGather', 'mesh+ring+ring@lanes'],
    ['allToAll', 'library'],
    ['broadcast', 'tree'],
  ]) {
    const measured = await timeOf({ dilation: 200, shape, fabric }, callOf(collective, algorithm, bytes));
    expect(measured / simulate(algorithm, { collective, shape, bytes, fabric }).predictedUs, algorithm).toBeCloseTo(
      1,
      2,
    );
  }
});

test.each(['kill', 'pause', 'leave'])(
  'a call that does not need rank 0 ends, when that rank paces the uplink and is to %s',
  async (action) => {
    const job = new VirtualJob({ shape: '2x2', fabric: leaves({ servers: 1, uplinkGBps: 1 }), dilation: 100 });
    const results = await job.run(async (comm, _, { sleep }) => {
      const pair = await comm.split(comm.rank % 2);
      if (comm.rank === 2) return;
      if (comm.rank === 0) {
        await sleep(200);
        return action === 'leave' ? undefined : (job.processes[0][action](), sleep(1));
      }
      const [data, start] = [new Int32Array(1e6).fill(comm.rank), job.now];
      await pair.allReduce(data, { algorithm: 'rd' });
      return [data.at(-1), job.now - start];
    });
    // The call takes 400 ms, and a silent arbiter is passed over after 2 s.
    for (const [sum, ms] of [results[1], results[3]]) {
      expect(sum).toBe(4);
      expect(ms).toBeGreaterThanOrEqual(400);
      expect(ms).toBeLessThan(action === 'pause' ? 2600 : 550);
    }
  },
);

test.each([
  [{ extends: 'a2', library: 'nccl' }, '2x2', 'multi-ring'],
  ['a3', '2x4', 'nhr'],
])('library on %j and %s runs %s, also from HCCL_ALGO', async (fabric, shape, expected) => {
  const [names] = await onVirtualRanks({ shape, fabric, algorithm: 'library' }, async (comm) => {
    const ran = [];
    const lastAlgorithm = adapterOf(comm).watchAlgorithms();
    for (const algorithm of [undefined, 'library']) {
      await comm.allReduce(new Float32Array(1000), { algorithm });
      ran.push(await lastAlgorithm());
    }
    return ran;
  });
  expect(names).toEqual([expected, expected]);
});
