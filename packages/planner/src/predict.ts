import { range } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import type { Fabric } from '@hccl/fabric';
import { type Algorithm, type Problem, roundCount, roundOf, roundsOf } from '@hccl/schedule';
import { estimateRound, type PortLoad } from './estimate.js';
import { simulateOneServer, simulateRound, type Simulation } from './simulator.js';

export interface Prediction {
  predictedUs: number;
  /** False where the estimate by steps stands in: on large clusters, and under `none`. */
  simulated: boolean;
  steps: number;
  busiest: PortLoad;
}

/** Tasks that one simulation may take, which keeps it near a second. */
const MOST_WORK = 400_000;

function affordable(algorithm: Algorithm, problem: Problem, fabric: Fabric, work: number): Simulation | undefined {
  if (work <= MOST_WORK) return simulateRound(algorithm, problem, fabric);
  return work / serversOf(problem.topology).length <= MOST_WORK
    ? simulateOneServer(algorithm, problem, fabric)
    : undefined;
}

/** The emulated time of a whole call. */
export function predict(algorithm: Algorithm, problem: Problem, fabric: Fabric, roundBytes: number): Prediction {
  const perRound = roundCount(problem.collective, problem.topology.length, problem.elementBytes, roundBytes);
  const rounds = roundsOf(problem.counts, perRound);
  const total: Prediction = { predictedUs: 0, simulated: true, steps: 0, busiest: { link: '', bytes: 0, ms: 0 } };
  // Equal blocks make all rounds but the last alike.
  const alike = typeof problem.counts === 'number';
  for (const round of alike ? new Set([0, rounds - 1]) : range(rounds)) {
    const times = alike && round < rounds - 1 ? rounds - 1 : 1;
    const part = roundOf(problem, round, perRound);
    const estimate = estimateRound(algorithm, part, fabric);
    const { likelyMs, steps, work } = estimate;
    const busiest = estimate.busiest();
    const simulation = fabric.paced ? affordable(algorithm, part, fabric, work) : undefined;
    total.predictedUs += 1000 * times * (simulation?.ms ?? likelyMs);
    total.simulated &&= simulation !== undefined;
    total.steps += times * steps;
    total.busiest = {
      link: busiest.link,
      bytes: total.busiest.bytes + times * busiest.bytes,
      ms: total.busiest.ms + times * busiest.ms,
    };
  }
  return total;
}
