// What each collective means: which blocks every rank starts with, and which it must end with.
import { badArgument, didYouMean, largest, range, show, sum } from '@hccl/base';
import type { Topology } from '@hccl/cluster';

/** The collectives that an algorithm has a method for. The V forms use the same ones. */
export const PATTERNS = [
  'allReduce',
  'reduceScatter',
  'allGather',
  'broadcast',
  'reduce',
  'scatter',
  'gather',
  'allToAll',
] as const;
export type Pattern = (typeof PATTERNS)[number];

export const COLLECTIVES = [...PATTERNS, 'reduceScatterV', 'allGatherV', 'allToAllV', 'gatherV', 'scatterV'] as const;
export type Collective = (typeof COLLECTIVES)[number];

/** Everything that a schedule may depend on, but the rank. */
export interface Problem {
  collective: Collective;
  topology: Topology;
  /** Elements in every block, or in each. */
  counts: number | readonly number[];
  elementBytes: number;
  root: number;
}

/** The blocks in a rank's buffer, in order. */
type Holding = (rank: number, size: number, root: number) => number[];

export interface Traits {
  /** There are size^dimensions blocks. */
  dimensions: 0 | 1 | 2;
  inputs: Holding;
  outputs: Holding;
  reduces: boolean;
  rooted: boolean;
}

const whole: Holding = () => [0];
const own: Holding = (rank) => [rank];
const every: Holding = (_, size) => range(size);
const row: Holding = (rank, size) => range(size).map((to) => rank * size + to);
const column: Holding = (rank, size) => range(size).map((from) => from * size + rank);
const atRoot =
  (holding: Holding): Holding =>
  (rank, size, root) =>
    rank === root ? holding(rank, size, root) : [];

const TRAITS: Record<Pattern, Traits> = {
  allReduce: { dimensions: 0, inputs: whole, outputs: whole, reduces: true, rooted: false },
  reduce: { dimensions: 0, inputs: whole, outputs: atRoot(whole), reduces: true, rooted: true },
  broadcast: { dimensions: 0, inputs: atRoot(whole), outputs: whole, reduces: false, rooted: true },
  reduceScatter: { dimensions: 1, inputs: every, outputs: own, reduces: true, rooted: false },
  allGather: { dimensions: 1, inputs: own, outputs: every, reduces: false, rooted: false },
  scatter: { dimensions: 1, inputs: atRoot(every), outputs: own, reduces: false, rooted: true },
  gather: { dimensions: 1, inputs: own, outputs: atRoot(every), reduces: false, rooted: true },
  allToAll: { dimensions: 2, inputs: row, outputs: column, reduces: false, rooted: false },
};

export const patternOf = (collective: Collective): Pattern => collective.replace(/V$/, '') as Pattern;

export const traitsOf = (collective: Collective): Traits => TRAITS[patternOf(collective)];

/** Reads a collective's name in any case, with or without underscores. */
export function parseCollective(word: string): Collective {
  const plain = String(word).replace(/[_-]/g, '').toLowerCase();
  const found = COLLECTIVES.find((collective) => collective.toLowerCase() === plain);
  const names = COLLECTIVES.map((name) => name.toLowerCase());
  if (!found)
    throw badArgument(`${show(word)} is not a collective; there are ${names.join(', ')}${didYouMean(word, names)}`);
  return found;
}

export const blockCount = ({ counts }: Pick<Problem, 'counts'>, block: number): number =>
  typeof counts === 'number' ? counts : counts[block];

export const blocksOf = (problem: Problem): number =>
  problem.topology.length ** traitsOf(problem.collective).dimensions;

/** Blocks in the larger of a rank's two buffers. */
export const widthOf = (collective: Collective, size: number): number => (traitsOf(collective).dimensions ? size : 1);

export const meanCount = ({ counts }: Problem): number =>
  typeof counts === 'number' ? counts : sum(counts) / counts.length;

export const longestCount = (counts: Problem['counts']): number =>
  typeof counts === 'number' ? counts : largest(counts);
