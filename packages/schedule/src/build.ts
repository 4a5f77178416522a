// Runs an algorithm, to get its schedule.
import { messageWithFrames } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { blockCount, type Collective, patternOf, type Problem } from './collectives.js';
import { brokenAlgorithm, type Schedule, type Step } from './schedule.js';
import type { Slices } from './slices.js';
import { Team, wrap } from './team.js';

/** Whether an algorithm can run a collective on these ranks. */
export function offers(algorithm: Algorithm, collective: Collective, topology: Topology): boolean {
  if (algorithm[patternOf(collective)] === undefined) return false;
  return topology.length === 1 || (algorithm.fits?.(topology.length, topology) ?? true);
}

/** One rank's steps, which is all that the rank needs of a built-in algorithm. It must offer the collective. */
export function stepsOf(algorithm: Algorithm, problem: Problem, rank: number): Step[] {
  const { topology, root } = problem;
  const size = topology.length;
  const block = (index: number): Slices => [{ block: index, start: 0, end: blockCount(problem, index) }];
  const pattern = patternOf(problem.collective);
  return Team.record(topology, rank, problem.elementBytes, (team) => {
    if (size === 1) return;
    switch (pattern) {
      case 'allToAll':
        return algorithm.allToAll!(team, (from, to) => block(wrap(from, size) * size + wrap(to, size)));
      case 'allReduce':
      case 'broadcast':
      case 'reduce':
        return algorithm[pattern]!(team, block(0), root);
      case 'reduceScatter':
      case 'allGather':
      case 'scatter':
      case 'gather':
        return algorithm[pattern]!(team, (member) => block(wrap(member, size)), root);
      default:
        return pattern satisfies never;
    }
  });
}

/** Every rank's steps. What the algorithm throws is reported with the rank. */
export function scheduleOf(algorithm: Algorithm, problem: Problem): Schedule {
  const steps = problem.topology.map((_, rank) => {
    try {
      return stepsOf(algorithm, problem, rank);
    } catch (error) {
      throw brokenAlgorithm(algorithm.name, problem, `rank ${rank}, ${messageWithFrames(error)}`);
    }
  });
  return { algorithm: algorithm.name, problem, steps };
}
