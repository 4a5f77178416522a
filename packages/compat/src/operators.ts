// Operators only queue. They throw on a bad argument, and other errors come from the stream's synchronisation.
import { badArgument, type DType, largest, range, show, sum, type TypedArray } from '@hccl/base';
import { followUnwatched, type Stream } from '@hccl/device';
import { processAdapter, throwIfRefused } from '@hccl/runtime';
import { type aclrtStream, streamOf } from './acl.js';
import { type Count, countOf, countsOf, dtypeOf, elements, opOf, type Pointer, present } from './arguments.js';
import { HCCL_RECV, HCCL_SEND, type HcclDataType, type HcclReduceOp, type HcclSendRecvType } from './enums.js';
import { commOf, type HcclComm } from './registry.js';

type Counts = ArrayLike<Count>;
type Queue = aclrtStream | null;

export interface HcclSendRecvItem {
  sendRecvType: HcclSendRecvType;
  buf: Pointer;
  count: Count;
  dataType: HcclDataType;
  remoteRank: Count;
}

/** The arguments that every operator has, checked. */
class Operator {
  readonly comm: HcclComm;
  readonly options: { dtype: DType; stream: Stream };

  constructor(
    private readonly what: string,
    dataType: HcclDataType,
    comm: HcclComm,
    stream: Queue,
  ) {
    this.comm = commOf(what, comm);
    this.options = { dtype: dtypeOf(what, dataType), stream: streamOf(what, stream) };
  }

  buffer(name: string, pointer: Pointer, count: Count, blocks: number = 1): TypedArray {
    return elements(this.what, name, pointer, this.options.dtype, countOf(this.what, 'the count', count) * blocks);
  }

  /** A buffer of blocks, up to the end of the last. */
  blocks(
    name: string,
    pointer: Pointer,
    counts: Counts,
    displs: Counts,
  ): { array: TypedArray; counts: number[]; displs: number[] } {
    const { what, comm } = this;
    const layout = {
      counts: countsOf(what, `the counts of ${name}`, counts, comm.size),
      displs: countsOf(what, `the displacements of ${name}`, displs, comm.size),
    };
    return {
      ...layout,
      array: this.buffer(name, pointer, largest(layout.counts.map((count, i) => count && count + layout.displs[i]))),
    };
  }

  reducing(op: HcclReduceOp): Operator['options'] & { op: ReturnType<typeof opOf> } {
    return { ...this.options, op: opOf(this.what, op) };
  }

  sameType(other: HcclDataType): void {
    if (dtypeOf(this.what, other) !== this.options.dtype)
      throw badArgument(`${this.what}: sendType and recvType differ`);
  }
}

export function HcclAllReduce(
  sendBuf: Pointer,
  recvBuf: Pointer,
  count: Count,
  dataType: HcclDataType,
  op: HcclReduceOp,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclAllReduce', dataType, comm, stream);
  throwIfRefused(
    comm.allReduce(call.buffer('sendBuf', sendBuf, count), call.buffer('recvBuf', recvBuf, count), call.reducing(op)),
  );
}

export function HcclBroadcast(
  buf: Pointer,
  count: Count,
  dataType: HcclDataType,
  root: Count,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclBroadcast', dataType, comm, stream);
  throwIfRefused(comm.broadcast(call.buffer('buf', buf, count), { ...call.options, root: Number(root) }));
}

export function HcclReduce(
  sendBuf: Pointer,
  recvBuf: Pointer,
  count: Count,
  dataType: HcclDataType,
  op: HcclReduceOp,
  root: Count,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclReduce', dataType, comm, stream);
  const recv = comm.rank === Number(root) ? call.buffer('recvBuf', recvBuf, count) : null;
  throwIfRefused(
    comm.reduce(call.buffer('sendBuf', sendBuf, count), recv, { ...call.reducing(op), root: Number(root) }),
  );
}

export function HcclAllGather(
  sendBuf: Pointer,
  recvBuf: Pointer,
  sendCount: Count,
  dataType: HcclDataType,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclAllGather', dataType, comm, stream);
  throwIfRefused(
    comm.allGather(
      call.buffer('sendBuf', sendBuf, sendCount),
      call.buffer('recvBuf', recvBuf, sendCount, comm.size),
      call.options,
    ),
  );
}

export function HcclAllGatherV(
  sendBuf: Pointer,
  sendCount: Count,
  recvBuf: Pointer,
  recvCounts: Counts,
  recvDispls: Counts,
  dataType: HcclDataType,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclAllGatherV', dataType, comm, stream);
  const { array, ...layout } = call.blocks('recvBuf', recvBuf, recvCounts, recvDispls);
  throwIfRefused(comm.allGatherV(call.buffer('sendBuf', sendBuf, sendCount), array, { ...call.options, ...layout }));
}

export function HcclReduceScatter(
  sendBuf: Pointer,
  recvBuf: Pointer,
  recvCount: Count,
  dataType: HcclDataType,
  op: HcclReduceOp,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclReduceScatter', dataType, comm, stream);
  throwIfRefused(
    comm.reduceScatter(
      call.buffer('sendBuf', sendBuf, recvCount, comm.size),
      call.buffer('recvBuf', recvBuf, recvCount),
      call.reducing(op),
    ),
  );
}

export function HcclReduceScatterV(
  sendBuf: Pointer,
  sendCounts: Counts,
  sendDispls: Counts,
  recvBuf: Pointer,
  recvCount: Count,
  dataType: HcclDataType,
  op: HcclReduceOp,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclReduceScatterV', dataType, comm, stream);
  const { array, ...layout } = call.blocks('sendBuf', sendBuf, sendCounts, sendDispls);
  throwIfRefused(
    comm.reduceScatterV(array, call.buffer('recvBuf', recvBuf, recvCount), { ...call.reducing(op), ...layout }),
  );
}

export function HcclScatter(
  sendBuf: Pointer,
  recvBuf: Pointer,
  recvCount: Count,
  dataType: HcclDataType,
  root: Count,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclScatter', dataType, comm, stream);
  const send = comm.rank === Number(root) ? call.buffer('sendBuf', sendBuf, recvCount, comm.size) : null;
  throwIfRefused(
    comm.scatter(send, call.buffer('recvBuf', recvBuf, recvCount), { ...call.options, root: Number(root) }),
  );
}

export function HcclAlltoAll(
  sendBuf: Pointer,
  sendCount: Count,
  sendType: HcclDataType,
  recvBuf: Pointer,
  recvCount: Count,
  recvType: HcclDataType,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclAlltoAll', sendType, comm, stream);
  call.sameType(recvType);
  if (Number(sendCount) !== Number(recvCount))
    throw badArgument(`HcclAlltoAll: sendCount is ${sendCount}, but recvCount is ${recvCount}`);
  throwIfRefused(
    comm.allToAll(
      call.buffer('sendBuf', sendBuf, sendCount, comm.size),
      call.buffer('recvBuf', recvBuf, recvCount, comm.size),
      call.options,
    ),
  );
}

export function HcclAlltoAllV(
  sendBuf: Pointer,
  sendCounts: Counts,
  sdispls: Counts,
  sendType: HcclDataType,
  recvBuf: Pointer,
  recvCounts: Counts,
  rdispls: Counts,
  recvType: HcclDataType,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclAlltoAllV', sendType, comm, stream);
  call.sameType(recvType);
  const [send, recv] = [
    call.blocks('sendBuf', sendBuf, sendCounts, sdispls),
    call.blocks('recvBuf', recvBuf, recvCounts, rdispls),
  ];
  const layouts = {
    sendCounts: send.counts,
    sendDispls: send.displs,
    recvCounts: recv.counts,
    recvDispls: recv.displs,
  };
  throwIfRefused(comm.allToAllV(send.array, recv.array, { ...call.options, ...layouts }));
}

/** The matrix is a list of rows, or flat. */
export function HcclAlltoAllVC(
  sendBuf: Pointer,
  sendCountMatrix: Counts | readonly Counts[],
  sendType: HcclDataType,
  recvBuf: Pointer,
  recvType: HcclDataType,
  comm: HcclComm,
  stream: Queue,
): void {
  const what = 'HcclAlltoAllVC';
  const call = new Operator(what, sendType, comm, stream);
  const { rank, size } = comm;
  call.sameType(recvType);
  const flat = Array.from<Count | Counts>(present(what, 'sendCountMatrix', sendCountMatrix)).flatMap((row) =>
    typeof row === 'object' ? Array.from(row) : row,
  );
  const matrix = countsOf(what, 'sendCountMatrix', flat, size * size);
  const sendCounts = matrix.slice(rank * size, (rank + 1) * size);
  const recvCounts = range(size).map((from) => matrix[from * size + rank]);
  throwIfRefused(
    comm.allToAllV(call.buffer('sendBuf', sendBuf, sum(sendCounts)), call.buffer('recvBuf', recvBuf, sum(recvCounts)), {
      ...call.options,
      sendCounts,
      recvCounts,
    }),
  );
}

export function HcclBarrier(comm: HcclComm, stream: Queue): void {
  throwIfRefused(commOf('HcclBarrier', comm).barrier({ stream: streamOf('HcclBarrier', stream) }));
}

export function HcclSend(
  sendBuf: Pointer,
  count: Count,
  dataType: HcclDataType,
  destRank: Count,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclSend', dataType, comm, stream);
  throwIfRefused(comm.send(call.buffer('sendBuf', sendBuf, count), Number(destRank), call.options));
}

export function HcclRecv(
  recvBuf: Pointer,
  count: Count,
  dataType: HcclDataType,
  srcRank: Count,
  comm: HcclComm,
  stream: Queue,
): void {
  const call = new Operator('HcclRecv', dataType, comm, stream);
  throwIfRefused(comm.recv(call.buffer('recvBuf', recvBuf, count), Number(srcRank), call.options));
}

export function HcclBatchSendRecv(
  sendRecvInfo: readonly HcclSendRecvItem[] | null,
  itemNum: Count,
  comm: HcclComm,
  stream: Queue,
): void {
  const what = 'HcclBatchSendRecv';
  const items = range(Math.min(countOf(what, 'itemNum', itemNum), (sendRecvInfo?.length ?? 0) + 1)).map((i) => {
    const { sendRecvType, buf, count, dataType, remoteRank } = present(what, `item ${i}`, sendRecvInfo?.[i]);
    if (sendRecvType !== HCCL_SEND && sendRecvType !== HCCL_RECV)
      throw badArgument(`${what}: item ${i} has sendRecvType ${show(sendRecvType)}`);
    const call = new Operator(what, dataType, comm, stream);
    const array = call.buffer(`the buf of item ${i}`, buf, count);
    return {
      ...(sendRecvType === HCCL_SEND ? { send: array } : { recv: array }),
      peer: Number(remoteRank),
      dtype: call.options.dtype,
    };
  });
  throwIfRefused(commOf(what, comm).batchSendRecv(items, { stream: streamOf(what, stream) }));
}

export const HcclGroupStart = (): void => processAdapter().startGroup();

/** Whether a group has been started and not ended. */
export const HcclGroupStatusGet = (): boolean => processAdapter().isInGroup;

export function HcclGroupEnd(): void {
  const done = processAdapter().endGroup();
  throwIfRefused(done);
  followUnwatched(done);
}
