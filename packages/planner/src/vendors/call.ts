// What a vendor's library goes by when it picks an algorithm, and what it picks.
import { groupsOf } from '@hccl/cluster';
import { longestCount, patternOf, traitsOf, type Collective, type Pattern, type Problem } from '@hccl/schedule';

export interface DataKind {
  dtype: string;
  op: string;
}

export const FP32_SUM: DataKind = { dtype: 'fp32', op: 'sum' };

export interface LibraryChoice {
  /** Our name for it. */
  algorithm: string;
  reason: string;
  /** The algorithms between servers that HCCL_ALGO or NCCL_ALGO could ask for in its place. */
  heeds?: readonly string[];
}

/** A call and its cluster, in the terms of HCCL's rule. */
export interface HcclCall {
  collective: Collective;
  pattern: Pattern;
  /** Whether it is an all-reduce, a reduce-scatter or an all-gather, in which the data is cut among the ranks. */
  isSliced: boolean;
  /** Of the whole vector in an all-reduce, a broadcast or a reduce, and else of the largest block. */
  bytes: number;
  /** Whether the links can do its reduction as the data passes. True if it has none. */
  reducesInFlight: boolean;
  bufferBytes: number;
  ranks: number;
  servers: number;
  /** In the first server. */
  devices: number;
  pods: number;
  areServersEqual: boolean;
  arePodsEqual: boolean;
  /** What HCCL_ALGO asks for between servers. */
  asked: string | undefined;
}

const IN_FLIGHT_DTYPES = ['int8', 'int16', 'int32', 'fp16', 'bf16', 'fp32'];
const IN_FLIGHT_OPS = ['sum', 'max', 'min', 'avg'];

export function hcclCallOf(
  problem: Problem,
  { dtype, op }: DataKind,
  bufferBytes: number,
  asked: string | undefined,
): HcclCall {
  const { collective, topology } = problem;
  const pattern = patternOf(collective);
  const [servers, pods] = [groupsOf(topology, 'server'), groupsOf(topology, 'pod')];
  const areEqual = (groups: number[][]): boolean => groups.every(({ length }) => length === groups[0].length);
  return {
    collective,
    pattern,
    isSliced: ['allReduce', 'reduceScatter', 'allGather'].includes(pattern),
    bytes: longestCount(problem.counts) * problem.elementBytes,
    reducesInFlight: !traitsOf(collective).reduces || (IN_FLIGHT_DTYPES.includes(dtype) && IN_FLIGHT_OPS.includes(op)),
    bufferBytes,
    ranks: topology.length,
    servers: servers.length,
    devices: servers[0].length,
    pods: pods.length,
    areServersEqual: areEqual(servers),
    arePodsEqual: areEqual(pods),
    asked,
  };
}

export const isPowerOfTwo = (n: number): boolean => (n & (n - 1)) === 0;

/** HCCL's starting point between servers, on all products: whether it halves and doubles, or goes round a ring. */
export const prefersHalving = (servers: number): boolean => servers >= 8 || servers === 2 || servers === 4;
