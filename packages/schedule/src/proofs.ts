// Which sizes, roots and shapes an algorithm is proved for.
import { range } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { offers, scheduleOf } from './build.js';
import type { Catalog } from './catalog.js';
import { blocksOf, type Collective, COLLECTIVES, type Problem, traitsOf } from './collectives.js';
import { roundCountOf, roundOf } from './rounds.js';
import { prove } from './verifier.js';

export const UNEVEN_AND_EVEN_SHAPES = '2x2 2x4 3x2 5x1 2x3 4x4 4x8 3x11 8+2 2+3 1+4+2 3+1+1+5 2x2x2 2x3x2 3x2x1'.split(
  ' ',
);

/** Sizes on both sides of every threshold in the built-in algorithms, none of which divides evenly. */
function countsToTry(problem: Problem): Problem['counts'][] {
  const size = problem.topology.length;
  if (problem.collective.endsWith('V')) return [range(blocksOf(problem)).map((block) => ((block * 7 + 3) % 5) * 37)];
  return traitsOf(problem.collective).dimensions === 0 ? [size + 1, 3_000_017] : [67];
}

/** Proves an algorithm on one cluster, for each collective that it offers there. Gives the number of proofs. */
export function proveOn(
  algorithm: Algorithm,
  topology: Topology,
  collectives: readonly Collective[] = COLLECTIVES,
  roots: readonly number[] = range(topology.length),
): number {
  let proofs = 0;
  for (const collective of collectives.filter((each) => offers(algorithm, each, topology))) {
    for (const root of traitsOf(collective).rooted ? roots : [0]) {
      const problem = { collective, topology, counts: 0, elementBytes: 4, root };
      for (const counts of countsToTry(problem)) {
        prove(scheduleOf(algorithm, { ...problem, counts }));
        proofs++;
      }
    }
  }
  return proofs;
}

/** On a larger cluster, a plug-in is proved only for the calls that use it. */
const MAX_RANKS_PROVED = 64;

/** Proves the rounds of one call, if its algorithm uses a plug-in. */
export function proveCall(catalog: Catalog, algorithm: Algorithm, problem: Problem, perRound: number): void {
  const { topology, counts } = problem;
  if (!catalog.usesPlugin(algorithm.name) || topology.length > MAX_RANKS_PROVED) return;
  for (const round of new Set([0, roundCountOf(counts, perRound) - 1]))
    prove(scheduleOf(algorithm, roundOf(problem, round, perRound)));
}

export function provePlugins({ plugins }: Catalog, topology: Topology): void {
  if (topology.length > MAX_RANKS_PROVED) return;
  for (const plugin of plugins) proveOn(plugin, topology, COLLECTIVES, [0, topology.length - 1]);
}
