// What calls have in common that are made on communicators which are linked alike: their rounds, traffic and times.
import { getOrInsert, memoize, range, sum } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Contention } from '@hccl/fabric';
import {
  BUDGET,
  type ClusterModel,
  mayBeSymmetric,
  type Outline,
  QUICK_BUDGET,
  type ResolvedCall,
  THOROUGH_BUDGET,
} from '@hccl/planner';
import { lower, loweringStyleFor, type Plan, provePlugins, roundCountOf, roundOf, stepsOf } from '@hccl/schedule';
import { type CallLoad, loadsOf, type PairTraffic, trafficOf } from './loads.js';

/** Plans are the bulk of an exact simulation's memory, and rounds come in order, so only those of the last are kept. */
const REMEMBERED_ROUNDS = 3;
/** A trace may have thousands of sizes. Once their predictions have spent a thorough budget, each further one gets this. */
const LATE_BUDGET = QUICK_BUDGET / 8;

/** Communicators that are linked alike. `model` is of the first, and all problems must be on its topology. */
export class CommunicatorClass {
  private readonly traffics = new Map<string, Outline<PairTraffic>[]>();
  private spent = 0;

  constructor(readonly model: ClusterModel) {
    provePlugins(model.catalog, model.topology);
  }

  /** The times of calls, all within the same budget. */
  timesMs(calls: ResolvedCall[], budget: number): number[] {
    const allowed = this.spent < THOROUGH_BUDGET ? budget : LATE_BUDGET;
    const predictions = calls.map((call) => this.model.predictor.predict(call, allowed));
    this.spent += predictions[0].work;
    return predictions.map(({ predictedUs }) => predictedUs / 1000);
  }

  /** Traffic grows with the size, so that of the next power of two is worked out once, and then scaled. */
  trafficOf({ algorithm, problem }: ResolvedCall): { traffic: Outline<PairTraffic>[]; scale: number } {
    const { collective, counts, elementBytes, root } = problem;
    if (typeof counts !== 'number' || counts === 0) return { traffic: trafficOf(algorithm, problem, false), scale: 1 };
    const rounded = 2 ** Math.ceil(Math.log2(counts));
    const seeksSymmetry = mayBeSymmetric(this.model.catalog, algorithm, problem);
    const traffic = getOrInsert(this.traffics, [algorithm.name, collective, rounded, elementBytes, root].join(), () =>
      trafficOf(algorithm, { ...problem, counts: rounded }, seeksSymmetry),
    );
    return { traffic, scale: counts / rounded };
  }
}

export class CallShape {
  readonly rounds: number;
  /** About how many chunks it moves. */
  readonly chunks: number;
  /** Whether no member moves data before all have come, as they first tell each other their counts. */
  readonly startsTogether: boolean;
  private readonly traffic: Outline<PairTraffic>[];
  private readonly scale: number;
  private readonly plans = new Map<string, Plan[]>();
  private readonly slowdowns = new Map<string, number>();
  private alone: number | undefined;

  constructor(
    readonly call: ResolvedCall,
    readonly communicator: CommunicatorClass,
    /** The name of the algorithm that was asked for. Undefined for a send or a barrier. */
    readonly requested?: string,
  ) {
    const { problem, perRound, costs } = call;
    const { traffic, scale } = communicator.trafficOf(call);
    const { chunkBytes } = loweringStyleFor(costs.network);
    const sends = traffic.flatMap(({ transfers }) => transfers.filter(({ action }) => action === 'send'));
    this.rounds = roundCountOf(problem.counts, perRound);
    this.startsTogether = problem.collective === 'allToAllV';
    this.traffic = traffic;
    this.scale = scale;
    this.chunks = sum(sends.map(({ bytes, count }) => (bytes * scale) / chunkBytes + count * this.rounds));
  }

  get aloneMs(): number {
    return (this.alone ??= this.communicator.timesMs([this.call], BUDGET)[0]);
  }

  loadsOn(topology: Topology): CallLoad[] {
    const { costs } = this.call;
    return loadsOf(this.traffic, topology, costs.network, this.scale, this.rounds, costs.startsIn(this.rounds));
  }

  planOf(round: number, member: number): Plan {
    const { algorithm, perRound, costs } = this.call;
    const problem = roundOf(this.call.problem, round, perRound);
    const planFor = (rank: number): Plan =>
      lower(stepsOf(algorithm, problem, rank), problem, rank, loweringStyleFor(costs.network), this.startsTogether);
    return memoize(this.plans, String(problem.counts), REMEMBERED_ROUNDS, () =>
      range(problem.topology.length).map(planFor),
    )[member];
  }

  /** How many times longer than alone it takes. */
  slowdown(contention: Contention): number {
    const { call, communicator } = this;
    return getOrInsert(this.slowdowns, JSON.stringify(contention), () => {
      const [contendedMs, aloneMs] = communicator.timesMs(
        [{ ...call, costs: call.costs.contended(contention) }, call],
        QUICK_BUDGET,
      );
      return contendedMs / aloneMs;
    });
  }
}
