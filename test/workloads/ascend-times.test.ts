import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '@hccl/base';
import { shapeOf } from '@hccl/cluster';
import { readLogs } from '@hccl/model';
import { groupInfo, writeProfiles } from '../support/ascend-profiles.js';
import { scratch } from '../support/index.js';

const MB = 1e6;
const write = (form, profiles) => writeProfiles(scratch()('profile'), form, profiles);

async function read(...words) {
  const notes = [];
  const sweeps = (await readLogs(words, (note) => notes.push(note))).map(
    ({ operation, topology, algorithm, points }) =>
      `${operation} ${shapeOf(topology)} ${algorithm}: ${points.map(({ bytes, timeUs }) => `${bytes} in ${timeUs}`).join(', ')}`,
  );
  return { sweeps, notes: notes.join() };
}

const WORLD = { digits: '612', group: 'group_name_0' };
const worldOf = (ranks) => groupInfo({ 0: ['default_group', range(ranks)] });
const signal = (peer, rdma = false) => ({ at: 0, us: 1, type: 'Notify_Record', peer, rdma });

test("with all ranks, a call's time is its shortest duration, and a size's is the median", async () => {
  const durations = [
    [900, 20, 70, 500],
    [30, 800, 90, 400],
  ];
  const profiles = durations.map((own, rank) => ({
    rank,
    metadata: worldOf(2),
    calls: own.map((us, i) => ({
      op: 'allGather',
      at: 1000 * i,
      us,
      count: i < 3 ? 1 : 100,
      alg: 'MESH-HD',
      ...WORLD,
    })),
  }));
  const folder = write('text', profiles);
  const sweeps = ['allGather 2x1 library: 8 in 30, 800 in 400'];
  expect(await read(`${folder}@shape=2x1`)).toEqual({ sweeps, notes: '' });
  expect((await read(join(folder, 'rank0_ascend_pt'), join(folder, 'rank1_ascend_pt@shape=2x1'))).sweeps).toEqual(
    sweeps,
  );
  await expect(read(folder)).rejects.toThrow('4 whose servers are unknown');
  await expect(read(`${folder}@shape=2x8`)).rejects.toThrow('@shape has 16 ranks');
  await expect(read(`${folder}@shape=2x1,collective=reduce`)).rejects.toThrow('no call of "reduce"');
});

test.each(['text', 'database'])(
  'with one rank of the %s form, the wait before the first transfer is taken out',
  async (form) => {
    const pulls = (at, bytes, us) => [1, 2, 3].map((peer) => ({ at, us, peer, bytes }));
    const calls = [
      // It copies for 10 us, waits until 5000, and ends at 5120.
      { at: 0, us: 5120, count: MB / 4, tasks: [{ at: 0, us: 10, bytes: MB }, ...pulls(5000, MB, 100)] },
      // This one waits again after its transfers.
      { at: 6000, us: 3000, count: MB / 2, tasks: pulls(0, 2 * MB, 200) },
    ].map((call) => ({ op: 'allGather', ...call }));
    const { sweeps, notes } = await read(write(form, [{ rank: 0, calls }]));
    expect(sweeps).toEqual([`allGather 1x4 library: ${4 * MB} in 130`]);
    expect(notes).toContain('1 whose wait for peers cannot be told');
  },
);

test.each([
  ['MESH-HD', 'library'],
  ['MESH-RING', 'mesh+ring'],
  ['MESH-NHR-NHR', 'mesh+nhr'],
  ['RING-NHR-NHR', 'library'],
  ['MESH-PIPELINE', 'pipeline'],
])('on two servers, which the links show, the alg_type %s is %s', async (alg, algorithm) => {
  const tasks = [
    signal(1),
    { at: 100, us: 1, type: 'RDMASend', peer: 2, bytes: MB, rdma: true },
    { at: 101, us: 49, type: 'Notify_Wait', peer: 2 },
  ];
  const calls = [{ op: 'allReduce', at: 0, us: 160, count: MB / 2, alg, tasks, ...WORLD }];
  const folder = write('text', [{ rank: 0, calls, metadata: worldOf(4) }]);
  expect((await read(folder)).sweeps).toEqual([`allReduce 2x2 ${algorithm}: ${2 * MB} in 60`]);
  expect((await read(`${folder}@algo=nb`)).sweeps[0]).toContain('2x2 nb');
});

test('the summaries give the time of a send, without its wait', async () => {
  const tasks = [{ at: 0, us: 800, peer: 8, bytes: 20 * MB, rdma: true }];
  const calls = [{ op: 'send', at: 0, us: 1400, syncUs: 500, tasks }];
  expect((await read(write('summaries', [{ rank: 0, calls }]))).sweeps).toEqual([
    `sendRecv 2x1 library: ${20 * MB} in 900`,
  ]);
});

test('calls that ran side by side are left out', async () => {
  const metadata = groupInfo({ 0: ['default_group', [0, 1]], 1: ['dp', [0, 1]] });
  const call = (at, us, group) => ({ op: 'allReduce', at, us, count: 1, ...group });
  const calls = [call(0, 400, WORLD), call(10, 400, { digits: '909' }), call(1000, 200, WORLD)];
  const { sweeps, notes } = await read(
    `${write(
      'text',
      [0, 1].map((rank) => ({ rank, calls, metadata })),
    )}@shape=1x2`,
  );
  expect(sweeps).toEqual(['allReduce 1x2 library: 4 in 200']);
  expect(notes).toContain('2 that ran beside another transfer');
});
