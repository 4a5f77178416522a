// Runs an algorithm, to get its schedule.
import { messageOf, messageWithFrames, usersLine } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { blockCount, type Collective, patternOf, type Problem } from './collectives.js';
import { Flaw } from './flaw.js';
import { brokenAlgorithm, type Schedule, type Step } from './schedule.js';
import type { Slices } from './slices.js';
import { type Draft, Team, wrap } from './team.js';
import { findFlaw } from './verifier.js';

/** Whether an algorithm can run a collective on these ranks. */
export function offers(algorithm: Algorithm, collective: Collective, topology: Topology): boolean {
  if (algorithm[patternOf(collective)] === undefined) return false;
  return topology.length === 1 || (algorithm.fits?.(topology.length, topology) ?? true);
}

function write(algorithm: Algorithm, problem: Problem, rank: number, draft: Draft): void {
  const { topology, root } = problem;
  const size = topology.length;
  if (size === 1) return;
  const team = Team.ofAll(topology, rank, problem.elementBytes, draft);
  const block = (index: number): Slices => [{ block: index, start: 0, end: blockCount(problem, index) }];
  const pattern = patternOf(problem.collective);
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
}

/** One rank's steps, which is all that the rank needs of a built-in algorithm. It must offer the collective. */
export function stepsOf(algorithm: Algorithm, problem: Problem, rank: number): Step[] {
  const draft = { steps: [], current: -1 };
  write(algorithm, problem, rank, draft);
  return draft.steps;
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

/** For people to look at: every rank's steps as far as they could be written, and the first flaw in them. */
export function examine(
  algorithm: Algorithm,
  problem: Problem,
  keepsOrigins: boolean,
): { schedule: Schedule; flaw: Flaw | undefined } {
  let thrown: Flaw | undefined;
  const steps = problem.topology.map((_, rank) => {
    const draft: Draft = { steps: [], current: -1, keepsOrigins };
    try {
      write(algorithm, problem, rank, draft);
    } catch (error) {
      thrown ??= new Flaw(
        { rank, step: Math.max(0, draft.current), origin: usersLine(error) },
        messageOf(error).replace(/^step \d+: /, ''),
      );
    }
    return draft.steps;
  });
  const schedule = { algorithm: algorithm.name, problem, steps };
  return { schedule, flaw: thrown ?? findFlaw(schedule) };
}
