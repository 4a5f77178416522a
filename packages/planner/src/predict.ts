// The emulated time of a whole call: simulated where that is affordable, and else estimated.
import { range } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { type Algorithm, elementsPerRound, type Problem, roundCountOf, roundOf } from '@hccl/schedule';
import { estimateRound } from './estimate.js';
import { simulateOneServer } from './one-server.js';
import type { PortLoad } from './port-times.js';
import { simulateRound, type Simulation } from './simulator.js';

export interface Prediction {
  predictedUs: number;
  /** False where the estimate by steps stands in: on large clusters, and under `none`. */
  simulated: boolean;
  steps: number;
  busiest: PortLoad;
}

/** Tasks that one simulation may take, which keeps it near a second. */
const MAX_WORK = 400_000;

function simulateIfAffordable(
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
  work: number,
): Simulation | undefined {
  if (work <= MAX_WORK) return simulateRound(algorithm, problem, network);
  const workOfOneServer = work / serversOf(problem.topology).length;
  return workOfOneServer <= MAX_WORK ? simulateOneServer(algorithm, problem, network) : undefined;
}

export function predict(algorithm: Algorithm, problem: Problem, network: Network, roundBytes: number): Prediction {
  const perRound = elementsPerRound(problem.collective, problem.topology.length, problem.elementBytes, roundBytes);
  const rounds = roundCountOf(problem.counts, perRound);
  const total: Prediction = { predictedUs: 0, simulated: true, steps: 0, busiest: { link: '', bytes: 0, ms: 0 } };
  // Equal blocks make all rounds but the last alike.
  const alike = typeof problem.counts === 'number';
  for (const round of alike ? new Set([0, rounds - 1]) : range(rounds)) {
    const repeats = alike && round < rounds - 1 ? rounds - 1 : 1;
    const part = roundOf(problem, round, perRound);
    const estimate = estimateRound(algorithm, part, network);
    const { likelyMs, steps, work } = estimate;
    const busiest = estimate.busiest();
    const simulation = network.paced ? simulateIfAffordable(algorithm, part, network, work) : undefined;
    total.predictedUs += 1000 * repeats * (simulation?.ms ?? likelyMs);
    total.simulated &&= simulation !== undefined;
    total.steps += repeats * steps;
    total.busiest = {
      link: busiest.link,
      bytes: total.busiest.bytes + repeats * busiest.bytes,
      ms: total.busiest.ms + repeats * busiest.ms,
    };
  }
  return total;
}
