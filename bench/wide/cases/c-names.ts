// HCCL's operators, each followed by a wait for its stream, on device arrays.
import type { Communicator } from 'hccl-node';
import { collective, displsOf, type Operands } from '../../drivers/collectives.js';
import { entryPoint } from '../../package-under-test.js';
import { barrier } from './calls.js';
import { copying } from './device.js';
import type { Makers } from './maker.js';

const hccl = await entryPoint('hccl');
const { HCCL_DATA_TYPE_FP32: FP32, HCCL_REDUCE_SUM: SUM } = hccl;

type Operator = (
  operands: Operands & { displs: number[]; pairDispls: number[]; matrix: number[] },
  comm: Communicator,
) => void;

const OPERATORS: Record<string, Operator> = {
  HcclAllReduce: ({ send, count }, comm) => hccl.HcclAllReduce(send, send, count, FP32, SUM, comm, null),
  HcclBroadcast: ({ send, count }, comm) => hccl.HcclBroadcast(send, count, FP32, 0, comm, null),
  HcclReduce: ({ send, recv, count }, comm) => hccl.HcclReduce(send, recv, count, FP32, SUM, 0, comm, null),
  HcclAllGather: ({ send, recv }, comm) => hccl.HcclAllGather(send, recv, send.length, FP32, comm, null),
  HcclAllGatherV: ({ send, recv, counts, displs }, comm) =>
    hccl.HcclAllGatherV(send, send.length, recv, counts, displs, FP32, comm, null),
  HcclReduceScatter: ({ send, recv }, comm) => hccl.HcclReduceScatter(send, recv, recv.length, FP32, SUM, comm, null),
  HcclReduceScatterV: ({ send, recv, counts, displs }, comm) =>
    hccl.HcclReduceScatterV(send, counts, displs, recv, recv.length, FP32, SUM, comm, null),
  HcclScatter: ({ send, recv }, comm) => hccl.HcclScatter(send, recv, recv.length, FP32, 0, comm, null),
  HcclAlltoAll: ({ send, recv, counts: [block] }, comm) =>
    hccl.HcclAlltoAll(send, block, FP32, recv, block, FP32, comm, null),
  HcclAlltoAllV: ({ send, recv, pairCounts, pairDispls }, comm) =>
    hccl.HcclAlltoAllV(send, pairCounts, pairDispls, FP32, recv, pairCounts, pairDispls, FP32, comm, null),
  HcclAlltoAllVC: ({ send, recv, matrix }, comm) => hccl.HcclAlltoAllVC(send, matrix, FP32, recv, FP32, comm, null),
  HcclSend({ send, recv, count, next, previous }, comm) {
    hccl.HcclGroupStart();
    hccl.HcclSend(send, count, FP32, next, comm, null);
    hccl.HcclRecv(recv, count, FP32, previous, comm, null);
    hccl.HcclGroupEnd();
  },
  HcclBatchSendRecv({ send, recv, count, next, previous }, comm) {
    const items = [
      { sendRecvType: hccl.HCCL_SEND, buf: send, count, dataType: FP32, remoteRank: next },
      { sendRecvType: hccl.HCCL_RECV, buf: recv, count, dataType: FP32, remoteRank: previous },
    ];
    hccl.HcclBatchSendRecv(items, items.length, comm, null);
  },
};

export const C_NAMES: Makers = {
  /** `name` is the library's call that does the same. */
  operator: (comm, bytes, operator, name) =>
    collective(comm, name, bytes, {}, (operands) => {
      const { counts, pairCounts, size } = operands;
      const matrix = counts.flatMap((_, from) => counts.map((_, to) => counts[(from + to) % size]));
      const all = { ...operands, displs: displsOf(counts), pairDispls: displsOf(pairCounts), matrix };
      return () => {
        OPERATORS[operator](all, comm);
        return hccl.aclrtSynchronizeStream(null);
      };
    }),

  HcclBarrier: (comm) =>
    barrier(comm, () => {
      hccl.HcclBarrier(comm, null);
      return hccl.aclrtSynchronizeStream(null);
    }),

  aclrtMemcpy: (comm, bytes) =>
    copying(comm, bytes, 'device', 'plain', (to, from) =>
      hccl.aclrtMemcpy(to, bytes, from, bytes, hccl.ACL_MEMCPY_HOST_TO_DEVICE),
    ),
};
