// A workload: the ops of one training step, or of any other program. It has the shape of a workload file.
import { type DType, formatBytes, getOrInsert, range, type ReduceOp } from '@hccl/base';
import type { Collective } from '@hccl/schedule';

export const MAX_OPS = 500_000;
/** Of any file but a trace, which is read as a stream. */
export const MAX_TEXT_BYTES = 64 * 2 ** 20;
export const MAX_COMPUTE_US = 1e12;
export const MAX_WORKLOAD_RANKS = 4096;
/** A part is one rank's share in one op. A simulation keeps 20 bytes for each. */
export const MAX_PARTS = 40_000_000;

/** A larger call would have too many rounds to predict. */
export const MAX_CALL_BYTES = 2 ** 40;

export const MAIN_STREAM = 'main';

interface AnyOp {
  id?: string;
  /** For timelines. */
  name?: string;
  stream?: string;
  /** The ids of earlier ops. Each rank waits for its own part in those. */
  after?: string[];
}

export interface ComputeOp extends AnyOp {
  /** A list has a time for each of `ranks` or, without those, for each rank of the world. */
  computeUs: number | number[];
  group?: string;
  ranks?: number[];
}

export interface CollectiveOp extends AnyOp {
  collective: Collective | 'barrier';
  group?: string;
  /** The size of the larger buffer. A V form may have one of the next two in its place. */
  bytes?: number;
  /** Of an allToAllV: the bytes from each member to each, or the name of such a matrix. */
  matrix?: number[][] | string;
  /** Of a V form other than allToAllV: the bytes in each member's block. */
  blocks?: number[];
  /** A position in each list. */
  root?: number;
  algorithm?: string;
  /** `dataOfOp` has the defaults. */
  dtype?: DType;
  op?: ReduceOp;
}

export interface SendOp extends AnyOp {
  send: [from: number, to: number][];
  bytes: number;
}

export type WorkloadOp = ComputeOp | CollectiveOp | SendOp;

export interface Workload {
  ranks: number;
  /** What whoever wrote it had to assume. Every answer repeats these. */
  assumptions: string[];
  /** Each group is lists of ranks, and each list is one communicator. */
  groups: Map<string, number[][]>;
  matrices: Map<string, number[][]>;
  ops: WorkloadOp[];
}

export const isCompute = (op: WorkloadOp): op is ComputeOp => 'computeUs' in op;
export const isSend = (op: WorkloadOp): op is SendOp => 'send' in op;

export const streamOfOp = (op: WorkloadOp): string => op.stream ?? MAIN_STREAM;

export const listsOf = (workload: Workload, group: string | undefined): number[][] =>
  group === undefined ? [range(workload.ranks)] : workload.groups.get(group)!;

export const matrixOf = ({ matrices }: Workload, { matrix }: CollectiveOp): number[][] | undefined =>
  typeof matrix === 'string' ? matrices.get(matrix) : matrix;

/** Gives the ranks that have a part in an op. Ops of one group get the very same list. */
export function participantsIn(workload: Workload): (op: WorkloadOp) => readonly number[] {
  const byGroup = new Map<string | undefined, number[]>();
  return (op) => {
    if (isSend(op)) return [...new Set(op.send.flat())];
    if (isCompute(op) && op.ranks) return op.ranks;
    return getOrInsert(byGroup, op.group, () => listsOf(workload, op.group).flat());
  };
}

export function computeUsOf({ computeUs, ranks }: ComputeOp, rank: number): number {
  if (typeof computeUs === 'number') return computeUs;
  return computeUs[ranks ? ranks.indexOf(rank) : rank];
}

/** What an op is reported under. Groups such as `tp/0` and `tp/1` count as one. */
export function labelOf(op: WorkloadOp): string {
  if (isCompute(op)) return 'compute';
  return isSend(op) ? 'sends' : (op.group?.split('/')[0] ?? 'world');
}

export function titleOfOp(op: WorkloadOp): string {
  if (isCompute(op)) return op.name ?? 'compute';
  const call = isSend(op) ? 'send' : `${op.collective} in ${labelOf(op)}`;
  return [op.name && `${op.name}:`, call, op.bytes !== undefined && `of ${formatBytes(op.bytes)}`]
    .filter(Boolean)
    .join(' ');
}
