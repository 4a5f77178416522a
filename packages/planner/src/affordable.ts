// Simulates a round within a budget of tasks. The whole cluster with real chunks is exact. Where that takes too many,
// one cell stands for all, or the chunks are made larger, or both.
import { loweringStyleFor } from '@hccl/schedule';
import type { Estimate } from './estimate.js';
import { cellsOf, simulateOneCell } from './one-cell.js';
import { simulateRound, type Simulation } from './simulator.js';

/** Writing a step costs this much of a task, even if nothing moves in it. */
const STEP_WORK = 0.25;
/** The multiples of the real size of a chunk that are tried. */
const COARSENINGS = [1, 2, 4, 8, 16, 32];
/** Larger chunks overlap less. The estimate says by how much that slows a call, and up to this it is divided out. */
const MAX_COARSENING_SLOWDOWN = 1.15;
/** In a schedule with no more steps than this for each doubling of the ranks, it matters whose slice comes first. */
const SHORT_STEPS_PER_DOUBLING = 3;

/** Undefined if no way fits the budget. */
export function simulateWithin(budget: number, estimate: Estimate): Simulation | undefined {
  const { algorithm, problem, network, stepCount } = estimate;
  const size = problem.topology.length;
  const realBytes = loweringStyleFor(network).chunkBytes;
  const cells = cellsOf(problem, network);

  function simulate(run: typeof simulateOneCell, share: number, coarsenings: number[]): Simulation | undefined {
    const fits = (coarsening: number): boolean =>
      share * (estimate.work(coarsening * realBytes) + STEP_WORK * stepCount * size) <= budget;
    const coarsening = coarsenings.find(fits);
    if (coarsening === undefined) return undefined;
    const slowdown = coarsening > 1 ? estimate.timesWith(coarsening * realBytes).hopefulMs / estimate.hopefulMs : 1;
    const simulation =
      slowdown <= MAX_COARSENING_SLOWDOWN ? run(algorithm, problem, network, coarsening * realBytes) : undefined;
    return simulation && { ...simulation, ms: simulation.ms / slowdown };
  }

  const ofAll = (coarsenings: number[]): Simulation | undefined => simulate(simulateRound, 1, coarsenings);
  const ofCell = (): Simulation | undefined => cells && simulate(simulateOneCell, 1 / cells.length, COARSENINGS);
  if (stepCount > SHORT_STEPS_PER_DOUBLING * Math.log2(size)) return ofAll([1]) ?? ofCell() ?? ofAll(COARSENINGS);
  const whole = ofAll(COARSENINGS);
  const cell = whole ? undefined : ofCell();
  // The cell gets its slices in the best order, so its time is only a floor.
  return whole ?? (cell && cell.ms > estimate.likelyMs ? { ...cell, isRough: true } : undefined);
}
