// Every collective and algorithm, against plain loops. `test/collectives.test.ts` repeats a sample on real sockets.
import { expect, test } from 'vitest';
import { BARE, COMPOSED, conformAll, repeatedSums } from '../support/conformance.js';
import { range } from '@hccl/base';
import { onVirtualRanks } from './job.js';

test.each(['1', '2x2', '1+4+2', '2x2x2'])('every algorithm conforms on %s', async (shape) => {
  const [offered] = await onVirtualRanks({ shape }, (comm) => conformAll(comm, ['auto', ...BARE, ...COMPOSED]));
  const sliced = ['allReduce', 'reduceScatter', 'allGather'];
  const asHccl = {
    ring: [...sliced, 'reduce', 'scatter', 'reduceScatterV', 'allGatherV', 'broadcast'],
    rhd: [...sliced, 'broadcast', 'reduce'],
    nhr: [...sliced, 'broadcast', 'scatter', 'reduceScatterV', 'allGatherV'],
    pipeline: [...sliced, 'allGatherV', 'allToAll', 'allToAllV'],
    pairwise: ['allToAll', 'allToAllV'],
    star: ['broadcast', 'reduce', 'scatter', 'gather'],
    ahc: sliced,
  };
  for (const [algorithm, collectives] of Object.entries({ ...asHccl, nb: asHccl.nhr }))
    expect([...offered[algorithm]]).toEqual(expect.arrayContaining(collectives));
  expect(Object.keys(offered)).toHaveLength(1 + BARE.length + COMPOSED.length);
  expect([offered.auto.size, offered.mesh.size]).toEqual([13, 13]);
});

test.each([
  ['none', false],
  ['a2', false],
  ['a2', 'strict'],
])('large calls run in rounds and chunks on %s, deterministic %s', async (fabric, deterministic) => {
  const results = await onVirtualRanks(
    { shape: '2+1', fabric, deterministic, bufferSizeMiB: 1 },
    async (comm, _, { conform, COLLECTIVES }) => {
      const algorithms = { allReduce: ['rd', 'nhr', 'mesh+ring'], allToAll: ['bruck'], allToAllV: ['pipeline'] };
      let calls = 0;
      for (const collective of COLLECTIVES) {
        for (const algorithm of algorithms[collective] ?? ['auto']) {
          const count = ['allReduce', 'reduce', 'broadcast'].includes(collective) ? 170_001 : 50_001;
          const options = {
            collective,
            algorithm,
            count,
            root: 1,
            dtype: 'fp64',
            op: 'avg',
            inPlace: comm.rank === calls % 3,
            onDevice: comm.rank !== calls % 2,
          };
          calls += await conform(comm, options);
        }
      }
      return calls;
    },
  );
  expect(results).toEqual([15, 15, 15]);
});

test.each([false, 'strict'])('every type and op, deterministic %s', async (deterministic) => {
  const [calls] = await onVirtualRanks({ shape: 3, deterministic }, async (comm, _, { conform }) => {
    let calls = 0;
    for (const dtype of 'int8 uint8 int16 uint16 int32 uint32 int64 uint64 fp16 bf16 fp32 fp64'.split(' ')) {
      for (const op of ['sum', 'prod', 'max', 'min', 'avg']) {
        for (const collective of ['allReduce', 'reduce', 'reduceScatterV'])
          calls += await conform(comm, { collective, dtype, op, count: 131, root: 2, inPlace: calls % 2 });
      }
    }
    return calls;
  });
  expect(calls).toBe(180);
});

test('13 elements are broadcast from every root of 3, 5, 6 and 7 ranks, and gathered in place', async () => {
  const [calls] = await onVirtualRanks({ shape: 7, args: BARE }, async (world, algorithms, { conform }) => {
    let calls = 0;
    for (const size of [3, 5, 6, 7].filter((each) => world.rank < each)) {
      const comm = await world.subComm([...Array(size).keys()]);
      for (let root = 0; root < size; root++) {
        for (const algorithm of algorithms)
          calls += await conform(comm, { collective: 'broadcast', count: 13, root, algorithm });
        await conform(comm, { collective: 'gather', count: 13, root, inPlace: true });
      }
    }
    return calls;
  });
  expect(calls).toBe(21 * 9);
});

test('avg divides once, integers wrap, and a NaN wins', async () => {
  const results = await onVirtualRanks({ shape: '2x2' }, async (comm) => {
    const arrays = [
      Int32Array.of([1, 2, 2, 3][comm.rank], -comm.rank),
      Int8Array.of(100),
      Float32Array.of(comm.rank === 2 ? NaN : 1),
    ];
    await comm.allReduce(arrays[0], { op: 'avg', algorithm: 'mesh+ring' });
    await comm.allReduce(arrays[1]);
    await comm.allReduce(arrays[2], { op: 'min' });
    return arrays.flatMap((array) => [...array]);
  });
  expect(results).toEqual(range(4).map(() => [2, -1, -112, NaN]));
});

test('under auto, an average of 16-bit floats neither overflows nor underflows', async () => {
  const results = await onVirtualRanks({ shape: '2x2' }, async (comm, _, { decode, encode }) => {
    const averages = [];
    for (const [dtype, ...values] of [
      ['fp16', 60000, 2 ** -24],
      ['bf16', 2 ** 127, 2 ** -133],
    ]) {
      const options = { dtype, op: 'avg' };
      const [whole, part] = [encode(dtype, values), new Uint16Array(2)];
      await comm.allReduce(whole, options);
      await comm.reduceScatter(encode(dtype, Array(4).fill(values).flat()), part, options);
      averages.push([...decode(dtype, whole)], [...decode(dtype, part)]);
    }
    return averages;
  });
  const [half, brain] = [
    [60000, 2 ** -24],
    [2 ** 127, 2 ** -133],
  ];
  expect(results).toEqual(range(4).map(() => [half, half, brain, brain]));
});

test('all ranks get the same bits, and strict mode those of rank order', async () => {
  const body = async (comm, algorithms, { encode, decode }) => {
    const bits = [];
    for (const algorithm of algorithms) {
      const data = Float32Array.from({ length: 300 }, (_, i) => Math.sin(i + comm.rank) * 10 ** ((i * comm.rank) % 7));
      await comm.allReduce(data, { algorithm });
      bits.push([...data]);
    }
    const halves = encode('fp16', [60000, 2 ** -24]);
    await comm.allReduce(halves, { dtype: 'fp16', op: 'avg' });
    return { bits, halves: decode('fp16', halves) };
  };
  const args = ['ring', 'rd', 'rhd', 'mesh', 'tree', 'rd+nb'];
  const loose = await onVirtualRanks({ shape: '3+2', args }, body);
  for (const each of loose) expect(each.bits).toEqual(loose[0].bits);
  const inOrder = range(300).map((i) =>
    range(4).reduce((sum, rank) => Math.fround(sum + Math.fround(Math.sin(i + rank) * 10 ** ((i * rank) % 7))), 0),
  );
  for (const each of await onVirtualRanks({ shape: '2x2', args, deterministic: 'strict' }, body)) {
    expect(each).toEqual({ bits: args.map(() => inOrder), halves: [60000, 2 ** -24] });
  }
});

test('a rank with nothing to send or receive in allToAllV stays in step', async () => {
  const results = await onVirtualRanks({ shape: 3 }, async (comm) => {
    const counts = comm.rank === 2 ? [0, 0, 0] : [1, 1, 0];
    const [recv, sum] = [new Int32Array(2), Int32Array.of(1)];
    await Promise.all([
      comm.allToAllV(Int32Array.of(7, 8), recv, { sendCounts: counts, recvCounts: counts }),
      comm.allReduce(sum),
    ]);
    return [...recv, ...sum];
  });
  expect(results).toEqual([
    [7, 7, 3],
    [8, 8, 3],
    [0, 0, 3],
  ]);
});

test('a bad argument is refused with its cause, and the communicator goes on', async () => {
  const [, refusals] = await onVirtualRanks({ shape: 4 }, async (comm, _, { failure, assert }) => {
    const f = (length) => new Float32Array(length);
    const big = f(16);
    const calls = [
      () => comm.reduceScatter(f(73), f(18)),
      () => comm.allReduce([1, 2]),
      () => comm.allReduce(f(2), new Float64Array(2)),
      () => comm.allReduce(f(2), { op: 'mean' }),
      () => comm.allReduce(f(2), { opp: 'max' }),
      () => comm.allReduce(f(2), { dtype: 'fp16' }),
      () => comm.allReduce(big.subarray(0, 8), big.subarray(4, 12)),
      () => comm.allGather(big.subarray(0, 4), big),
      () => comm.allToAll(big, big),
      () => comm.broadcast(f(2), { root: 4 }),
      () => comm.allGatherV(f(2), f(8), { counts: [2, 2, 2, 2], displs: [0, 1, 4, 6] }),
      () => comm.send(f(1), -1),
      () => comm.allReduce(f(2), { algorithm: 'rnig' }),
      () => comm.allReduce(f(2), { algorithm: 'pairwise' }),
    ];
    // Only one rank errs, so a refused call that counted would put it out of step.
    const refusals = comm.rank === 1 ? await Promise.all(calls.map((call) => failure(call()))) : [];
    const counts = [18, 19, 18, 18];
    const recv = f(counts[comm.rank]);
    await comm.reduceScatterV(f(73).fill(1), recv, { counts });
    assert(recv.every((value) => value === 4));
    return refusals;
  });
  const causes = [
    /73.*reduceScatterV/,
    /typed array/,
    /fp32.*fp64/,
    /"mean"/,
    /"opp"/,
    /Uint16Array/,
    /overlap/,
    /own block/,
    /overlap/,
    /root is 4/,
    /blocks 0 and 1 overlap/,
    /peer is -1/,
    /"rnig"/,
  ];
  expect(refusals).toMatchObject([
    ...causes.map((cause) => ({ code: 'HCCL_E_PARA', fatal: false, message: expect.stringMatching(cause) })),
    { code: 'HCCL_E_NOT_SUPPORT', fatal: false, message: expect.stringMatching(/these do: auto, ring, mesh/) },
  ]);
});

test('after much traffic both ways, a sender may run ahead of its receiver as far as before', async () => {
  const results = await onVirtualRanks({ shape: 2 }, async (comm, _, { sleep }) => {
    const peer = 1 - comm.rank;
    const [out, back] = [comm.device.alloc('int32', 2 ** 17), comm.device.alloc('int32', 2 ** 17)];
    for (let i = 0; i < 100; i++) await Promise.all([comm.send(out, peer), comm.recv(back, peer)]);
    let left = 0;
    const sends = comm.rank === 0 ? Array.from({ length: 40 }, () => comm.send(out, 1).then(() => left++)) : [];
    await sends[4];
    await sleep(300);
    const ahead = left;
    await comm.barrier();
    for (let i = 0; comm.rank === 1 && i < 40; i++) await comm.recv(back, 0);
    await Promise.all(sends);
    return ahead;
  });
  // Halves of a MiB, out of a credit of 6 MiB of which up to 3 may still be owed.
  expect(results[0]).toBeGreaterThanOrEqual(5);
  expect(results[0]).toBeLessThanOrEqual(11);
});

test.each([
  { fabric: 'none', bufferSizeMiB: 1 },
  { fabric: 'a2', bufferSizeMiB: 4 },
])('a call that is made again keeps nothing of the one before, with %j', async (settings) => {
  expect(await onVirtualRanks({ shape: 3, ...settings, args: [5, 2 ** 20 + 7] }, repeatedSums)).toEqual([0, 0, 0]);
});

test.each([false, 'strict'])('the bitwise ops take integers only, deterministic %s', async (deterministic) => {
  const [refusal] = await onVirtualRanks({ shape: 3, deterministic }, async (comm, _, { conform, failure }) => {
    for (const dtype of 'int8 uint8 int16 uint16 int32 uint32 int64 uint64'.split(' '))
      for (const op of ['band', 'bor', 'bxor'])
        for (const collective of ['allReduce', 'scan'])
          expect(await conform(comm, { collective, dtype, op, count: 131 })).toBe(true);
    return failure(comm.allReduce(new Float32Array(1), { op: 'bxor' }));
  });
  expect(refusal).toMatchObject({ fatal: false, message: 'allReduce: op bxor is for integers, and not for fp32' });
});

test.each(['1', '2', '3+2', '2x4'])('scan gives each rank its prefix on %s', (shape) =>
  onVirtualRanks({ shape, fabric: 'a2', bufferSizeMiB: 1 }, async (comm, _, { conform }) => {
    let turn = comm.rank;
    for (const exclusive of [false, true]) {
      for (const [count, op] of [
        [0, 'sum'],
        [1, 'prod'],
        [77, 'avg'],
        [1031, 'max'],
        [140_001, 'sum'],
      ]) {
        const options = { count, op, exclusive, dtype: 'fp64', inPlace: turn++ % 2 === 0, onDevice: turn % 3 > 0 };
        expect(await conform(comm, { collective: 'scan', ...options })).toBe(true);
      }
    }
    const recv = Int32Array.of(-1);
    await comm.scan(Int32Array.of(10), recv, { exclusive: true });
    expect(recv[0]).toBe(comm.rank === 0 ? -1 : 10 * comm.rank);
  }),
);
