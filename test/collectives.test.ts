// Calls on real processes and sockets. `virtual/collectives.test.ts` has the full range of cases.
import { expect, test } from 'vitest';
import { BARE, repeatedSums } from './support/conformance.js';
import { onRanks, range } from './support/index.js';

test.each(['none', 'a2'])('every algorithm conforms on %s', async (fabric) => {
  const args = fabric === 'none' ? ['auto', ...BARE] : ['auto', 'mesh+ring'];
  const [offered] = await onRanks({ shape: '2+1', fabric, args }, (comm, args, kit) => kit.conformAll(comm, args));
  expect([Object.keys(offered), offered.auto.size]).toEqual([args, 13]);
});

test('a call that is made again keeps nothing of the one before', async () => {
  expect(await onRanks({ shape: 3, bufferSizeMiB: 4, args: [5, 2 ** 20, 2 ** 21 + 7] }, repeatedSums)).toEqual([
    0, 0, 0,
  ]);
});

test.each([
  [2, false, ['allReduce', 'allGatherV', 'allToAll']],
  [3, false, ['allReduce', 'broadcast', 'reduceScatter']],
  [2, 'strict', ['allReduce']],
])('unpaced calls run in three waves on %i ranks, deterministic %s', async (shape, deterministic, collectives) => {
  const results = await onRanks({ shape, deterministic, args: collectives }, async (comm, collectives, { conform }) => {
    let calls = 0;
    for (const collective of collectives) {
      const count = (['allReduce', 'broadcast'].includes(collective) ? comm.size : 1) * 2 ** 17 + 77;
      calls += await conform(comm, {
        collective,
        count,
        root: 1,
        dtype: 'fp64',
        inPlace: comm.rank > 0,
        onDevice: comm.rank < 2,
      });
    }
    return calls;
  });
  expect(results).toEqual(range(shape).map(() => collectives.length));
});

test('buffers past 2 GiB of device memory work, and its limit is a clear error', async () => {
  const results = await onRanks({ shape: 2 }, async (comm, _, { conform, assert, kernels }) => {
    comm.device.alloc('fp32', 3 * 2 ** 28);
    assert.throws(() => comm.device.alloc('fp32', 2 ** 29), { code: 'HCCL_E_OOM', fatal: false, message: /4 GiB/ });
    for (const collective of ['allReduce', 'allGather'])
      await conform(comm, { collective, count: 200_001, onDevice: true });
    const high = comm.device.alloc('int32', 1);
    await comm.device.launch(kernels, 'add', { args: [high, 4] });
    return [high.byteOffset > 2 ** 31, high[0]];
  });
  expect(results).toEqual([
    [true, 4],
    [true, 4],
  ]);
});

test('sends and receives match in order, never block within a batch, and wait for a late receiver', async () => {
  const results = await onRanks({ shape: 2, bufferSizeMiB: 4 }, async (comm, _, { sleep, assert }) => {
    const peer = 1 - comm.rank;
    const [out, back] = [new Int32Array(3e6).fill(comm.rank + 1), new Int32Array(3e6)];
    await comm.batchSendRecv([
      { send: out, peer },
      { recv: back, peer },
    ]);
    assert.equal(back.at(-1), peer + 1);
    await Promise.all([
      comm.send(out.fill(5), peer),
      comm.recv(back, peer),
      comm.send(new Int32Array(0), peer),
      comm.recv(new Int32Array(0), peer),
    ]);
    const self = new Int32Array(1);
    await comm.batchSendRecv([
      { recv: self, peer: comm.rank },
      { send: back.subarray(9, 10), peer: comm.rank },
    ]);
    assert.equal(self[0], 5);

    const { device } = comm;
    const before = device.memoryInfo().freeBytes;
    const block = new Int32Array(2 ** 18);
    const sends =
      comm.rank === 0 ? Array.from({ length: 200 }, (_, i) => comm.send(i % 50 ? block : block.map(() => i), 1)) : [];
    await sleep(1000);
    const held = before - device.memoryInfo().freeBytes;
    for (let i = 0; comm.rank === 1 && i < 200; i++) {
      await comm.recv(block, 0);
      assert.equal(block.at(-1), i % 50 ? 0 : i);
    }
    await Promise.all(sends);
    return held;
  });
  expect(Math.max(...results)).toBeLessThan(8 * 2 ** 20);
});
