// The emulated time of a whole call: simulated where that is affordable, and else estimated.
import type { RoundSizes } from '@hccl/settings';
import { ascending, getOrInsert, groupBy, range } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import {
  elementsPerRound,
  meanCount,
  patternOf,
  roundCountOf,
  roundOf,
  type Algorithm,
  type Collective,
  type Problem,
} from '@hccl/schedule';
import { simulateWithin } from './affordable.js';
import { costsOfCall, costsOfSend, type CallCosts } from './call-costs.js';
import { Estimate } from './estimate.js';
import type { LinkLoad } from './port-times.js';
import { sendRecvProblem, shift } from './send-recv.js';

export interface Prediction {
  predictedUs: number;
  /** False where the estimate by steps stands in: on large clusters, and under `none`. */
  simulated: boolean;
  steps: number;
  busiest: LinkLoad;
  /** How many tasks were simulated for it. */
  work: number;
}

/** Tasks that the simulations of one call may take, which keeps them under a second. */
export const MAX_WORK = 135_000;
/** A last round that is all but full takes a full one's time, in proportion. That saves a simulation. */
const NEARLY_FULL = 0.99;
/** With more blocks than this, an uneven call is taken for its first round, over and over. It is only estimated anyway. */
const MAX_UNEVEN_BLOCKS = 2 ** 16;

const MAX_RANKS_PREDICTED = 4096;
/** An all-to-all's schedules grow with the square of the ranks. */
const MAX_ALL_TO_ALL_RANKS = 1024;

export const maxRanksPredicted = (collective: Collective): number =>
  patternOf(collective) === 'allToAll' ? MAX_ALL_TO_ALL_RANKS : MAX_RANKS_PREDICTED;

/** Rounds that are all alike. */
interface Rounds {
  problem: Problem;
  network: Network;
  count: number;
  /** Their time, in such rounds. */
  weight: number;
}

/** Rounds `first` to `end`, which all have the counts of `problem`, and of which the last has `lastShare` of the bytes. */
function byStartup(problem: Problem, costs: CallCosts, first: number, end: number, lastShare: number = 1): Rounds[] {
  const rounds = range(end - first).map((each) => first + each);
  return groupBy(rounds, (round) => costs.termsOf(round).network).map((some) => {
    const missing = some.at(-1) === end - 1 ? 1 - lastShare : 0;
    return { problem, network: costs.termsOf(some[0]).network, count: some.length, weight: some.length - missing };
  });
}

function roundsOf(call: Problem, costs: CallCosts, perRound: number): Rounds[] {
  const { counts } = call;
  const total = roundCountOf(counts, perRound);
  const firstRound = roundOf(call, 0, perRound);
  const inFirstRounds = total > 1 ? meanCount(call) / meanCount(firstRound) : 1;
  const lastShare = inFirstRounds - (Math.ceil(inFirstRounds) - 1);
  const mayScale = typeof counts === 'number' ? lastShare >= NEARLY_FULL : counts.length > MAX_UNEVEN_BLOCKS;
  if (mayScale) return byStartup(firstRound, costs, 0, Math.ceil(inFirstRounds), lastShare);
  // A round differs from the one before only where some block ends.
  const endings = (typeof counts === 'number' ? [counts] : [...new Set(counts)]).map((count) =>
    Math.floor(count / perRound),
  );
  const firsts = ascending(new Set([0, ...endings, ...endings.map((round) => round + 1)])).filter(
    (first) => first < total,
  );
  return firsts.flatMap((first, i) => byStartup(roundOf(call, first, perRound), costs, first, firsts[i + 1] ?? total));
}

interface Call {
  callMs: number;
  kinds: Rounds[];
}

const callOf = (problem: Problem, costs: CallCosts, perRound: number): Call => ({
  callMs: costs.termsOf(0).callMs,
  kinds: roundsOf(problem, costs, perRound),
});

/** Predicts calls on one communicator. It remembers their rounds, which large calls have in common. */
export class Predictor {
  private readonly rounds = new Map<string, Prediction>();
  /** Cutting up the counts of a large all-to-all takes long, and is the same for every algorithm. */
  private readonly calls = new WeakMap<Problem, Call>();

  constructor(
    private readonly network: Network,
    private readonly sizes: RoundSizes,
  ) {}

  predict(algorithm: Algorithm, problem: Problem, budget: number = MAX_WORK): Prediction {
    if (!this.calls.has(problem)) {
      const { collective, topology, elementBytes } = problem;
      const perRound = elementsPerRound(collective, topology.length, elementBytes, this.sizes.roundBytes);
      this.calls.set(problem, callOf(problem, costsOfCall(this.network, problem, this.sizes), perRound));
    }
    return this.predictCall(algorithm, this.calls.get(problem)!, budget);
  }

  /** Each rank sends `bytes` to the next. */
  predictSendRecv(topology: Topology, bytes: number): Prediction {
    const costs = costsOfSend(this.network, topology, bytes);
    return this.predictCall(shift, callOf(sendRecvProblem(topology, bytes), costs, this.sizes.roundBytes), MAX_WORK);
  }

  private predictCall(algorithm: Algorithm, { callMs, kinds }: Call, budget: number): Prediction {
    const estimates = new Map<Problem, Estimate>();
    const busiest = { link: '', bytes: 0, ms: 0 };
    const total = { predictedUs: 1000 * callMs, simulated: true, steps: 0, busiest, work: 0 };
    for (const rounds of kinds) {
      const one = this.predictRound(algorithm, rounds, budget / kinds.length, estimates);
      total.predictedUs += rounds.weight * one.predictedUs;
      total.work += one.work;
      total.simulated &&= one.simulated;
      total.steps += rounds.count * one.steps;
      busiest.link = one.busiest.link;
      busiest.bytes += Math.round(rounds.weight * one.busiest.bytes);
      busiest.ms += rounds.weight * one.busiest.ms;
    }
    return total;
  }

  /** `estimates` are of the call's other rounds, whose steps may serve again. */
  private predictRound(
    algorithm: Algorithm,
    rounds: Rounds,
    budget: number,
    estimates: Map<Problem, Estimate>,
  ): Prediction {
    const { problem, network } = rounds;
    const { collective, counts, elementBytes, root } = problem;
    const predict = (): Prediction => {
      const estimate = estimates.get(problem)?.on(network) ?? new Estimate(algorithm, problem, network);
      estimates.set(problem, estimate);
      const simulation = network.paced ? simulateWithin(budget, estimate) : undefined;
      const predictedUs = 1000 * (simulation?.ms ?? estimate.likelyMs);
      return {
        predictedUs,
        simulated: simulation !== undefined && !simulation.isRough,
        steps: estimate.stepCount,
        busiest: estimate.busiest,
        work: simulation?.work ?? 0,
      };
    };
    if (typeof counts !== 'number') return predict();
    const key = [algorithm.name, collective, counts, elementBytes, root, network.key, budget].join();
    return getOrInsert(this.rounds, key, predict);
  }
}
