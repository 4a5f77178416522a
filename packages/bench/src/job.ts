// What `hccl bench` asks its ranks to measure, and what they report.
import type { DType, ReduceOp } from '@hccl/base';
import type { Collective } from '@hccl/schedule';

export type Operation = Collective | 'sendRecv';

/** What to measure. Every rank gets the same. */
export interface BenchJob {
  collective: Operation;
  sizes: number[];
  /** Names, `auto` or `all`. Empty leaves it to HCCL_ALGO. */
  algorithms: string[];
  dtype: DType;
  op: ReduceOp;
  root: number;
  /** Undefined is what fits a second or two. */
  iterations: number | undefined;
  warmups: number | undefined;
  /** 0 is no check, and 2 describes the first wrong element. */
  check: number;
  dilation: number | 'auto';
  /** Measure each row a second time, in place. */
  inPlaceToo: boolean;
  /** Round sizes as hccl_test does, and not as nccl-tests does. */
  sizedAsHcclTest: boolean;
  countLinks: boolean;
}

export interface TimedRuns {
  dilation: number;
  /** Emulated time for one call, from a common start until the slowest rank has finished: the median. */
  timeUs: number;
  /** Null if only one call was timed. */
  spread: number | null;
  /** Null if unchecked. */
  wrong: number | null;
  hostBound: boolean;
  iterations: number;
  warmups: number;
}

export interface Timing extends TimedRuns {
  algbwGBps: number;
  busbwGBps: number;
}

export interface Row extends Timing {
  requested: string;
  algorithm: string;
  bytes: number;
  /** Elements in each block. */
  count: number;
  predictedUs: number;
  /** The fastest of its size that is right and not host-bound. */
  winner: boolean;
  inPlace?: Timing;
  /** What each rank sent to each in one call. */
  linkBytes?: number[][];
}

/** What rank 0 tells whoever prints. */
export type BenchEvent =
  { type: 'ranks'; pids: number[] } | { type: 'progress'; text: string } | { type: 'size'; rows: Row[] };
