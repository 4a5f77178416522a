// Converts between a call and its size in bytes, as nccl-tests reckons it.
import { range, sum } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { blockCount, type Collective, type Problem, traitsOf } from '@hccl/schedule';

/** nccl-tests rounds each rank's block down to a multiple of this. */
const BLOCK_ALIGNMENT_BYTES = 16;

/** A half, one, and one and a half times `count`, in turn. Those left over get `count`, so that it stays the mean. */
function unevenCount(count: number, turn: number, size: number): number {
  const half = Math.floor(count / 2);
  const shares = [count - half, count, count + half];
  const isLeftOver = turn >= size - (size % shares.length);
  return isLeftOver ? count : shares[turn % shares.length];
}

/** The call whose larger buffer has about `bytes`. */
export function problemOfBytes(
  collective: Collective,
  topology: Topology,
  bytes: number,
  elementBytes: number,
  root: number,
): Problem {
  const size = topology.length;
  const { dimensions } = traitsOf(collective);
  const blockBytes = Math.floor(bytes / size / BLOCK_ALIGNMENT_BYTES) * BLOCK_ALIGNMENT_BYTES;
  const count = Math.floor((dimensions === 0 ? bytes : blockBytes) / elementBytes);
  const problem = { collective, topology, counts: count, elementBytes, root };
  if (!collective.endsWith('V')) return problem;
  // In an all-to-all, each sender's turns begin one further on, so that every rank also receives all three sizes.
  const turnOf = (block: number): number => (block + Math.floor(block / size)) % size;
  return { ...problem, counts: range(size ** dimensions).map((block) => unevenCount(count, turnOf(block), size)) };
}

/** A smaller size would be rounded down to nothing. */
export const leastBytesOf = (collective: Collective, size: number, elementBytes: number): number =>
  traitsOf(collective).dimensions === 0 ? elementBytes : size * BLOCK_ALIGNMENT_BYTES;

/** The size of the larger buffer. */
export function bytesOf(problem: Problem): number {
  const blocks = traitsOf(problem.collective).dimensions === 0 ? 1 : problem.topology.length;
  return sum(range(blocks).map((block) => blockCount(problem, block))) * problem.elementBytes;
}

/** Bus bandwidth over algorithm bandwidth, as nccl-tests defines it. */
export function busFactor(collective: Collective, size: number): number {
  if (collective === 'broadcast' || collective === 'reduce') return 1;
  return ((collective === 'allReduce' ? 2 : 1) * (size - 1)) / size;
}

/** An all-to-all's schedules grow with the square of the ranks. */
export const maxRanksPredicted = (collective: Collective): number =>
  traitsOf(collective).dimensions === 2 ? 1024 : 16_384;
