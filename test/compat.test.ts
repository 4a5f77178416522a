import * as hccl from 'hccl-node/hccl';
import { expect, test } from 'vitest';
import { onRanks, range } from './support/index.js';

test("the enums have HCCL's values", () => {
  expect([
    hccl.HCCL_DATA_TYPE_FP32,
    hccl.HcclDataType.HCCL_DATA_TYPE_BFP16,
    hccl.HCCL_REDUCE_MIN,
    hccl.HCCL_E_REMOTE,
    hccl.HCCL_E_OOM,
    hccl.HCCL_RECV,
  ]).toEqual([4, 11, 3, 21, 24, 1]);
  expect([0, 9, 24, 99].map(hccl.HcclGetErrorString)).toEqual([
    'no error',
    'timeout',
    'out of memory',
    'unknown error',
  ]);
});

test('every operator, on a communicator from root info', async () => {
  const results = await onRanks({ shape: 2 }, async (bootstrap, _, { hccl: h }) => {
    const { rank } = bootstrap;
    // The root need not be rank 0.
    const rootInfo = rank === 1 ? await h.HcclGetRootInfo() : new Uint8Array(h.HCCL_ROOT_INFO_BYTES);
    await bootstrap.broadcast(rootInfo, { root: 1 });
    const comm = await h.HcclCommInitRootInfo(2, rootInfo, rank);
    const [stream, I, SUM] = [h.aclrtCreateStream(), h.HCCL_DATA_TYPE_INT32, h.HCCL_REDUCE_SUM];
    const a = h.aclrtMalloc(16, h.ACL_MEM_MALLOC_HUGE_FIRST);
    const item = (sendRecvType, buf) => ({ sendRecvType, buf, count: 1, dataType: I, remoteRank: 1 - rank });
    const operators = {
      allReduce: (b) => h.HcclAllReduce(a, b, 2n, I, SUM, comm, stream),
      broadcast: (b) => h.HcclBroadcast(h.view(b, 'int32').fill(rank + 5), 4, I, 1, comm, stream),
      reduce: (b) => h.HcclReduce(a, b, 1, I, h.HCCL_REDUCE_PROD, 0, comm, stream),
      allGather: (b) => h.HcclAllGather(a, b, 2, I, comm, stream),
      allGatherV: (b) => h.HcclAllGatherV(a, rank + 1, b, [1, 2], [3, 0], I, comm, stream),
      reduceScatter: (b) => h.HcclReduceScatter(a, b, 2, I, SUM, comm, stream),
      reduceScatterV: (b) => h.HcclReduceScatterV(a, [1, 2], [3, 0], b, rank + 1, I, SUM, comm, stream),
      scatter: (b) => h.HcclScatter(rank ? a : null, b, 2, I, 1, comm, stream),
      allToAll: (b) => h.HcclAlltoAll(a, 2, I, b, 2, I, comm, stream),
      allToAllV: (b) => h.HcclAlltoAllV(a, [1, 1], [3, 2], I, b, [1, 1], [0, 2], I, comm, stream),
      allToAllVC: (b) =>
        h.HcclAlltoAllVC(
          a,
          [
            [1, 2],
            [3, 0],
          ],
          I,
          b,
          I,
          comm,
          stream,
        ),
      batch: (b) => h.HcclBatchSendRecv([item(h.HCCL_RECV, b), item(h.HCCL_SEND, a)], 2, comm, stream),
      group(b) {
        h.HcclGroupStart();
        h.HcclRecv(b, 2, I, 1 - rank, comm, stream);
        h.HcclSend(a, 2, I, 1 - rank, comm, stream);
        h.HcclGroupEnd();
      },
      nothing: () => [h.HcclAllReduce(null, null, 0, I, SUM, comm, stream), h.HcclBarrier(comm, stream)],
    };
    await h.aclrtMemcpy(
      a,
      16,
      Int32Array.of(1, 2, 3, 4).map((value) => value * 10 ** rank),
      16,
      h.ACL_MEMCPY_HOST_TO_DEVICE,
    );
    const outputs = Object.entries(operators).map(([name, call]) => {
      const b = h.aclrtMalloc(16);
      call(b);
      return [name, b];
    });
    await h.aclrtSynchronizeStream(stream);
    await h.HcclCommDestroy(comm);
    return Object.fromEntries(outputs.map(([name, b]) => [name, h.view(b, 'int32').join(' ')]));
  });
  expect(
    Object.fromEntries(Object.keys(results[0]).map((name) => [name, results.map((each) => each[name]).join(' | ')])),
  ).toEqual({
    allReduce: '11 22 0 0 | 11 22 0 0',
    broadcast: '6 6 6 6 | 6 6 6 6',
    reduce: '10 0 0 0 | 0 0 0 0',
    allGather: '1 2 10 20 | 1 2 10 20',
    allGatherV: '10 20 0 1 | 10 20 0 1',
    reduceScatter: '11 22 0 0 | 33 44 0 0',
    reduceScatterV: '44 0 0 0 | 11 22 0 0',
    scatter: '10 20 0 0 | 30 40 0 0',
    allToAll: '1 2 10 20 | 3 4 30 40',
    allToAllV: '4 0 40 0 | 3 0 30 0',
    allToAllVC: '1 10 20 30 | 2 3 0 0',
    batch: '10 0 0 0 | 1 0 0 0',
    group: '10 20 0 0 | 1 2 0 0',
    nothing: '0 0 0 0 | 0 0 0 0',
  });
});

test('configs, named groups, events, bad arguments and asynchronous errors', async () => {
  const results = await onRanks(
    { shape: '2x2', env: { HCCL_FABRIC: 'none' } },
    async (first, _, { hccl: h, assert }) => {
      const { rank } = first;
      const table = process.env.RANK_TABLE_FILE;
      const comm = await h.HcclCommInitClusterInfoConfig(
        table,
        rank,
        Object.assign(h.HcclCommConfigInit(), { hcclAlgo: 'level0:ring;level1:ring' }),
      );
      await assert.rejects(h.HcclCommInitClusterInfo(table, rank), { code: 'HCCL_E_UNAVAIL' });
      const [stream, data, F, SUM] = [
        h.aclrtCreateStream(),
        h.aclrtMalloc(4096),
        h.HCCL_DATA_TYPE_FP16,
        h.HCCL_REDUCE_SUM,
      ];
      const [start, end] = [h.aclrtCreateEvent(), h.aclrtCreateEvent()];
      h.aclrtRecordEvent(start, stream);
      h.HcclAllReduce(data, data, 2048, F, SUM, comm, stream);
      h.aclrtRecordEvent(end, stream);
      await h.aclrtSynchronizeEvent(end);
      assert(h.aclrtEventElapsedTime(start, end) > 0);
      assert.deepEqual(
        (await comm.stats()).links.map((link) => link.peer),
        [rank ^ 1, rank ^ 2].sort(),
      );

      assert.throws(() => h.HcclAllReduce(null, data, 1, F, SUM, comm, stream), { code: 'HCCL_E_PTR' });
      assert.throws(() => h.HcclAllReduce(data, data, 2049, F, SUM, comm, stream), {
        code: 'HCCL_E_PARA',
        message: /4096 bytes/,
      });
      assert.throws(() => h.HcclAllReduce(data, data, 1, h.HCCL_DATA_TYPE_HIF8, SUM, comm, stream), {
        code: 'HCCL_E_NOT_SUPPORT',
      });
      assert.throws(() => h.HcclBroadcast(data, 1, F, 4, comm, stream), { code: 'HCCL_E_PARA' });

      // 2048 + 1 + 1 is 2050 only if it is summed in fp32, as strict mode does.
      const strict = { ...h.HcclCommConfigInit(), hcclDeterministic: 2 };
      const sub = await (rank < 3
        ? h.HcclCreateSubCommConfig(comm, 3, [0, 1, 2], 9, rank, strict)
        : h.HcclCreateSubCommConfig(comm, 3, null, 0xffffffff, 0, strict));
      const half = Uint16Array.of(rank ? 0x3c00 : 0x6800);
      if (sub) h.HcclAllReduce(half, half, 1, F, SUM, sub, stream);
      await h.aclrtSynchronizeStream(stream);
      assert(!sub || (half[0] === 0x6801 && h.HcclGetCommName(sub) === 'hccl_world_group_sub_9'));

      await h.create_group('plane', 2, [(rank % 2) + 2, rank % 2]);
      const queries = [
        h.get_rank_id('plane'),
        h.get_rank_size(),
        h.get_local_rank_id(),
        h.get_local_rank_size('plane'),
        h.get_world_rank_from_group_rank('plane', 0),
        h.get_group_rank_from_world_rank(rank, 'plane'),
      ];
      await h.destroy_group('plane');
      assert.throws(() => h.get_rank_id('plane'), { code: 'HCCL_E_NOT_FOUND' });

      // Five all-reduces in two segments are calls 2 and 3, so the mismatch is in call 4.
      h.set_split_strategy_by_size([60, 40]);
      h.HcclGroupStart();
      for (let i = 0; i < 5; i++)
        h.HcclAllReduce(data.subarray(64 * i), data.subarray(64 * i), 32, F, SUM, comm, stream);
      h.HcclGroupEnd();
      await h.aclrtSynchronizeStream(stream);
      await first.barrier();
      assert.equal(h.HcclGetCommAsyncError(comm), h.HCCL_SUCCESS);
      await first.barrier();
      h.HcclAllReduce(data, data, rank ? 1 : 2, F, SUM, comm, stream);
      while (h.HcclGetCommAsyncError(comm) === h.HCCL_SUCCESS);
      await assert.rejects(h.aclrtSynchronizeStream(stream), { diagnostic: 'EI0005', message: /disagree on call 4/ });
      await h.aclFinalize();
      return queries;
    },
  );
  expect(results).toEqual(range(4).map((rank) => [rank < 2 ? 1 : 0, 4, rank % 2, 1, (rank % 2) + 2, rank < 2 ? 1 : 0]));
});

test('the queries of status and config, and settings that outlast a shrink', async () => {
  const results = await onRanks({ shape: 3 }, async (world, _, { hccl: h, failure }) => {
    const config = { hcclDeterministic: 2, hcclAlgo: 'level0:ring;level1:ring', hcclCommName: 'strict' };
    const comm = await h.HcclCreateSubCommConfig(world, 3, [0, 1, 2], 1, world.rank, config);
    const seen = [h.HcclGroupStatusGet()];
    h.HcclGroupStart();
    seen.push(h.HcclGroupStatusGet());
    h.HcclGroupEnd();
    seen.push(h.HcclConfigGetInfo(comm, h.HCCL_CONFIG_TYPE_HCCL_ALGO), h.HcclCommGetStatus('strict'));
    await world.barrier();
    await failure(comm.barrier().then(() => comm.allReduce(new Int8Array(1 + world.rank))));
    seen.push(h.HcclCommGetStatus('strict'));
    // 2048 + 1 + 1 is 2050 only if it is summed in fp32, as strict mode does.
    const half = Uint16Array.of(world.rank ? 0x3c00 : 0x6800);
    await (await comm.shrink()).allReduce(half, { dtype: 'fp16' });
    return [...seen, half[0]];
  });
  expect(results).toEqual(range(3).map(() => [false, true, 'level0:ring;level1:ring', 0, 254, 0x6801]));
  expect(hccl.HcclGetCommConfigCapability()).toBe(hccl.HCCL_COMM_CONFIG_OP_EXPANSION_MODE);
});
