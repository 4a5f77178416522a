// The time of one call, alone or among others. Communicators that are linked alike share a timer, and so all that it has
// worked out.
import { getOrInsert } from '@hccl/base';
import type { Crowding } from '@hccl/fabric';
import { type ClusterModel, MAX_WORK } from '@hccl/planner';
import { type Algorithm, type Problem, provePlugins } from '@hccl/schedule';
import { trafficOf, type PairTraffic } from './loads.js';

/** Tasks that a prediction on crowded links may take. Only its ratio to another of the same budget is used. */
const CROWDED_WORK = 40_000;
/** Once the predictions for one kind of communicator have taken this many tasks, each further one gets only a few. */
const TIMER_WORK = 4_000_000;
const LATE_WORK = 4000;

export class CallTimer {
  private readonly crowded = new Map<string, ClusterModel>();
  private readonly traffics = new Map<string, PairTraffic[]>();
  private work = 0;

  /** `model` is of the first such communicator, and all problems must be on its topology. */
  constructor(readonly model: ClusterModel) {
    provePlugins(model.catalog, model.topology);
  }

  aloneMs(algorithm: Algorithm, problem: Problem): number {
    return this.predictMs(algorithm, problem, {}, MAX_WORK);
  }

  /** How many times longer than alone a call takes. */
  slowdown(algorithm: Algorithm, problem: Problem, crowding: Crowding): number {
    const budget = this.work < TIMER_WORK ? CROWDED_WORK : LATE_WORK;
    return this.predictMs(algorithm, problem, crowding, budget) / this.predictMs(algorithm, problem, {}, budget);
  }

  /** Traffic grows with the size, so that of the next power of two is worked out once, and then scaled. */
  trafficOf(algorithm: Algorithm, problem: Problem): { traffic: PairTraffic[]; scale: number } {
    const { collective, counts, elementBytes, root } = problem;
    if (typeof counts !== 'number' || counts === 0) return { traffic: trafficOf(algorithm, problem), scale: 1 };
    const rounded = 2 ** Math.ceil(Math.log2(counts));
    const key = [algorithm.name, collective, rounded, elementBytes, root].join();
    const traffic = getOrInsert(this.traffics, key, () => trafficOf(algorithm, { ...problem, counts: rounded }));
    return { traffic, scale: counts / rounded };
  }

  private predictMs(algorithm: Algorithm, problem: Problem, crowding: Crowding, budget: number): number {
    const { predictor } = getOrInsert(this.crowded, JSON.stringify(crowding), () => this.model.crowded(crowding));
    const { predictedUs, work } = predictor.predict(algorithm, problem, this.work < TIMER_WORK ? budget : LATE_WORK);
    this.work += work;
    return predictedUs / 1000;
  }
}
