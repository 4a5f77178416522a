import { range, sum } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { blockCount, type Collective, type Problem, traitsOf } from '@hccl/schedule';

/**
 * The call that moves about `bytes`, as nccl-tests sizes it: the larger buffer, with each rank's block rounded down
 * to 16 bytes. Blocks of the V forms are a half, one, and one and a half times that, in turn.
 */
export function problemOfBytes(
  collective: Collective,
  topology: Topology,
  bytes: number,
  elementBytes: number,
  root: number,
): Problem {
  const size = topology.length;
  const { dimensions } = traitsOf(collective);
  const count =
    dimensions === 0 ? Math.floor(bytes / elementBytes) : (Math.floor(bytes / size / 16) * 16) / elementBytes;
  const problem = { collective, topology, counts: count, elementBytes, root };
  if (!collective.endsWith('V')) return problem;
  const share = (turn: number): number =>
    turn >= size - (size % 3) ? count : count + ((turn % 3) - 1) * Math.floor(count / 2);
  const turnOf = (block: number): number => (dimensions === 1 ? block : (block + Math.floor(block / size)) % size);
  return { ...problem, counts: range(size ** dimensions).map((block) => share(turnOf(block))) };
}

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
