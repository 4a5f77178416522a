// One rank's part in a workload, on real links. All its ops are queued ahead, so the host adds nothing between them.
import { algorithmNameOf } from '@hccl/model';
import { getOrInsert, groupBy, ignore, MIB, sum } from '@hccl/base';
import type { Event, Stream } from '@hccl/device';
import type { ClusterModel } from '@hccl/planner';
import { adapterOf, type Communicator } from '@hccl/runtime';
import {
  callKeyOf,
  computeUsOf,
  dataOfOp,
  distinctOps,
  isCompute,
  isSend,
  listsOf,
  matrixOf,
  participantsIn,
  problemOfOp,
  streamOfOp,
  type CollectiveOp,
  type SendOp,
  type Workload,
  type WorkloadOp,
} from '@hccl/workload';
import { CheckedCall } from './checked-call.js';
import { modelOf } from './model.js';
import type { Timed } from './stopwatch.js';
import { compareWith, fillWith, SPOILT, TestData } from './test-data.js';

/** While all buffers together fit in this, each op has its own, which all its repeats use. Beyond it, ops that are alike share theirs. */
const OWN_BUFFERS_BYTES = 256 * MIB;

/** What one op makes of this rank: buffers, and how to queue its calls. */
interface Part {
  prepare(): void;
  queue(stream: Stream): Promise<void>;
  check(): number;
}

/** Undefined if the rank has no part in the op. */
const listOf = (workload: Workload, op: CollectiveOp, rank: number): number[] | undefined =>
  listsOf(workload, op.group).find((list) => list.includes(rank));

/** Ops of one stream never overlap, and their inputs stay as they are, so those that are alike can share buffers. */
const sharingKeyOf = (op: CollectiveOp | SendOp): string => `${streamOfOp(op)} ${callKeyOf(op)}`;

/** About how many bytes a rank needs for the buffers of an op. */
function bufferBytesOf(workload: Workload, op: CollectiveOp | SendOp, rank: number): number {
  if (isSend(op)) return op.bytes * op.send.filter((pair) => pair.includes(rank)).length;
  const position = listOf(workload, op, rank)?.indexOf(rank);
  if (position === undefined) return 0;
  const matrix = matrixOf(workload, op);
  return matrix
    ? sum(matrix[position]) + sum(matrix.map((row) => row[position]))
    : 2 * (op.bytes ?? sum(op.blocks ?? []));
}

export function buffersOf(workload: Workload, rank: number): { bytes: number; areShared: boolean } {
  const calls = distinctOps(workload).filter((op): op is CollectiveOp | SendOp => !isCompute(op));
  const alike = groupBy(calls, sharingKeyOf).map((ops) => ({
    count: ops.length,
    bytes: bufferBytesOf(workload, ops[0], rank),
  }));
  const ownBytes = sum(alike.map(({ count, bytes }) => count * bytes));
  const areShared = ownBytes > OWN_BUFFERS_BYTES;
  return { bytes: areShared ? sum(alike.map(({ bytes }) => bytes)) : ownBytes, areShared };
}

function sendPart(comm: Communicator, { send: pairs, bytes }: SendOp): Part {
  const data = new TestData('uint8', undefined, comm.size);
  const own = pairs.flatMap(([from, to], pair) =>
    from === comm.rank || to === comm.rank
      ? [{ from, to, array: comm.device.alloc('uint8', bytes), values: data.expected(pair) }]
      : [],
  );
  const items = own.map(({ from, to, array }) =>
    from === comm.rank ? { send: array, peer: to } : { recv: array, peer: from },
  );
  return {
    prepare: () => own.forEach(({ from, array, values }) => fillWith(array, from === comm.rank ? values : SPOILT)),
    queue: (stream) => comm.batchSendRecv(items, { stream }),
    check: () => sum(own.map(({ array, values }) => compareWith(array, values, 'uint8').wrong)),
  };
}

export class WorkloadRun implements Timed {
  /** The ops that this rank has a part in. A compute needs no `Part`. */
  private readonly own = new Map<WorkloadOp, Part | undefined>();
  private readonly parts = new Map<unknown, Part>();
  private readonly streams = new Map<string, Stream>();
  private readonly models = new Map<Communicator, ClusterModel>();

  /** `comms` has a communicator for each of the workload's lists that this rank is in. */
  constructor(
    private readonly comm: Communicator,
    private readonly comms: Map<string, Communicator>,
    private readonly workload: Workload,
    private readonly algorithm: string,
  ) {
    const participantsOf = participantsIn(workload);
    const { areShared } = buffersOf(workload, comm.rank);
    for (const op of distinctOps(workload).filter((each) => participantsOf(each).includes(comm.rank))) {
      const part = isCompute(op)
        ? undefined
        : getOrInsert(this.parts, areShared ? sharingKeyOf(op) : op, () => this.partOf(op));
      this.own.set(op, part);
      getOrInsert(this.streams, streamOfOp(op), () => comm.device.createStream());
    }
  }

  prepare(): void {
    for (const part of this.parts.values()) part.prepare();
  }

  /** A run begins where the communicator's stream ends, and that stream then waits for the run. */
  async run(dilation: number): Promise<void> {
    const { comm, streams } = this;
    const adapter = adapterOf(comm);
    const start = comm.stream.record();
    const ends = new Map<string, Event>();
    const calls: Promise<void>[] = [];
    for (const stream of streams.values()) stream.wait(start);
    for (const op of this.workload.ops) {
      if (!this.own.has(op)) {
        // The id now means an op that this rank need not wait for.
        if (op.id !== undefined) ends.delete(op.id);
        continue;
      }
      const part = this.own.get(op);
      const stream = streams.get(streamOfOp(op))!;
      for (const id of op.after ?? []) if (ends.has(id)) stream.wait(ends.get(id)!);
      const computeMs = isCompute(op) ? (computeUsOf(op, comm.rank) / 1000) * (adapter.isPaced ? dilation : 1) : 0;
      if (part) calls.push(part.queue(stream));
      else if (computeMs > 0) adapter.occupy(stream, computeMs);
      if (op.id !== undefined) ends.set(op.id, stream.record());
    }
    for (const stream of streams.values()) comm.stream.wait(stream.record());
    await Promise.all([...calls, comm.stream.record().synchronize()]);
  }

  check(): number {
    return sum([...this.parts.values()].map((part) => part.check()));
  }

  private partOf(op: CollectiveOp | SendOp): Part {
    if (isSend(op)) return sendPart(this.comm, op);
    const comm = this.comms.get(String(listOf(this.workload, op, this.comm.rank)))!;
    if (op.collective === 'barrier')
      return { prepare: ignore, queue: (stream) => comm.barrier({ stream }), check: () => 0 };
    const model = getOrInsert(this.models, comm, () => modelOf(comm));
    const problem = problemOfOp(this.workload, op, model.topology);
    const algorithm = algorithmNameOf(op, this.algorithm, problem, model);
    const call = new CheckedCall(comm, { collective: op.collective, ...dataOfOp(op), check: 1 }, problem, false);
    return { prepare: () => call.prepare(), queue: (stream) => call.run(algorithm, stream), check: () => call.check() };
  }
}
