// A large call runs in rounds, each of which takes the same run of elements from every block. That bounds its scratch
// memory and its staging buffers, as HCCL_BUFFSIZE does in HCCL.
import { type Collective, longestCount, type Problem, widthOf } from './collectives.js';

/** How many elements of each block one round takes. */
export function elementsPerRound(
  collective: Collective,
  size: number,
  elementBytes: number,
  roundBytes: number,
): number {
  return Math.max(1, Math.floor(roundBytes / elementBytes / widthOf(collective, size)));
}

export const roundCountOf = (counts: Problem['counts'], perRound: number): number =>
  Math.max(1, Math.ceil(longestCount(counts) / perRound));

/** How many of a block's `count` elements fall in a round. */
export const countInRound = (count: number, round: number, perRound: number): number =>
  Math.max(0, Math.min(perRound, count - round * perRound));

/** One round, as a problem of its own. */
export function roundOf(problem: Problem, round: number, perRound: number): Problem {
  const clip = (count: number): number => countInRound(count, round, perRound);
  return { ...problem, counts: typeof problem.counts === 'number' ? clip(problem.counts) : problem.counts.map(clip) };
}
