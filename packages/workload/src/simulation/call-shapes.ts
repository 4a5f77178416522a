// Collectives, sends and barriers, in the one form that the simulations need of a call.
import { getOrInsert, memoize, range, sum } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { costOf, EAGER_LIMIT, loneMs, stretchOf, type Crowding, type Network } from '@hccl/fabric';
import { CallCosts, type ClusterModel, costsOfSend, type DataKind } from '@hccl/planner';
import {
  barrierPlan,
  countInRound,
  lower,
  loweringStyleFor,
  pointToPointPlan,
  roundCountOf,
  roundOf,
  stepsOf,
  type Algorithm,
  type Plan,
  type Problem,
} from '@hccl/schedule';
import type { CallTimer } from './call-timer.js';
import { loadsOf, type PairTraffic, type CallLoad } from './loads.js';

/** What calls have in common that are made on communicators which are linked alike. */
export interface CallShape {
  rounds: number;
  /** About how many chunks it moves. */
  chunks: number;
  costs: CallCosts;
  /** A member's plan for a round. Members are numbered as in the call's `topology`. */
  planOf(round: number, member: number): Plan;
  aloneMs(): number;
  slowdown(crowding: Crowding): number;
  /** Whether no member moves data before all have come. */
  startsTogether: boolean;
  /** Whether the first member need not wait for the other. */
  isEager: boolean;
  /** Undefined for a send or a barrier. */
  collective?: { algorithm: Algorithm; problem: Problem; requested: string };
}

/** An op on one of its lists, or between one of its pairs. */
export interface PlacedCall {
  /** World ranks. */
  ranks: readonly number[];
  /** Of its communicator, and the place there of each of `ranks`. */
  topology: Topology;
  members: readonly number[];
  shape: CallShape;
  loads: CallLoad[];
}

export interface ReplaySetting {
  model: ClusterModel;
  /** For ops that name none. */
  algorithm: string;
}

/** Plans are the bulk of an exact simulation's memory, and rounds come in order, so only those of the last are kept. */
const REMEMBERED_ROUNDS = 3;

export class CollectiveShape implements CallShape {
  readonly collective: NonNullable<CallShape['collective']>;
  readonly rounds: number;
  readonly chunks: number;
  readonly costs: CallCosts;
  readonly startsTogether: boolean;
  readonly isEager = false;
  private readonly perRound: number;
  private readonly traffic: PairTraffic[];
  private readonly scale: number;
  private readonly plans = new Map<string, Plan[]>();
  private readonly slowdowns = new Map<string, number>();
  private alone: number | undefined;

  constructor(
    problem: Problem,
    data: DataKind,
    requested: string,
    private readonly timer: CallTimer,
  ) {
    const { collective, counts } = problem;
    const { algorithm, perRound, costs } = timer.model.resolveCall({ ...data, problem, algorithm: requested });
    const { traffic, scale } = timer.trafficOf(algorithm, problem);
    const { chunkBytes } = loweringStyleFor(costs.network);
    this.collective = { algorithm, problem, requested };
    this.perRound = perRound;
    this.rounds = roundCountOf(counts, this.perRound);
    this.costs = costs;
    // Its ranks first tell each other their counts.
    this.startsTogether = collective === 'allToAllV';
    this.traffic = traffic;
    this.scale = scale;
    this.chunks = sum(traffic.map(({ bytes, transfers }) => (bytes * scale) / chunkBytes + transfers * this.rounds));
  }

  loadsOn(topology: Topology): CallLoad[] {
    return loadsOf(this.traffic, topology, this.costs.network, this.scale, this.rounds);
  }

  planOf(round: number, member: number): Plan {
    const { algorithm } = this.collective;
    const problem = roundOf(this.collective.problem, round, this.perRound);
    const style = loweringStyleFor(this.costs.network);
    const planFor = (rank: number): Plan =>
      lower(stepsOf(algorithm, problem, rank), problem, rank, style, this.startsTogether);
    return memoize(this.plans, String(problem.counts), REMEMBERED_ROUNDS, () =>
      range(problem.topology.length).map(planFor),
    )[member];
  }

  aloneMs(): number {
    return (this.alone ??= this.timer.aloneMs(this.collective.algorithm, this.collective.problem));
  }

  slowdown(crowding: Crowding): number {
    const { algorithm, problem } = this.collective;
    return getOrInsert(this.slowdowns, JSON.stringify(crowding), () =>
      this.timer.slowdown(algorithm, problem, crowding),
    );
  }
}

export function barrierShape(size: number, network: Network): CallShape {
  return {
    rounds: 1,
    chunks: size,
    // A barrier is free, as a call on one rank is.
    costs: new CallCosts(network, 1, 0),
    planOf: (_, member) => barrierPlan(member, size),
    aloneMs: () => 0,
    slowdown: () => 1,
    startsTogether: false,
    isEager: false,
  };
}

export function isEagerSend(bytes: number): boolean {
  const { chunkBytes } = loweringStyleFor({ paced: true });
  return costOf(bytes, Math.ceil(bytes / chunkBytes)) <= EAGER_LIMIT;
}

/** Sends are made on the world's communicator. */
export function sendCall([from, to]: [number, number], bytes: number, { network, sizes }: ClusterModel): PlacedCall {
  const { topology } = network;
  const { roundBytes } = sizes;
  const { chunkBytes } = loweringStyleFor(network);
  const costs = costsOfSend(network, topology, bytes);
  const rounds = roundCountOf(bytes, roundBytes);

  function timeMs(crowding: Crowding): number {
    const roundMs = (round: number): number => {
      const terms = costs.termsOf(round);
      const route = terms.network.crowded(crowding).route(topology[from], topology[to]);
      const size = countInRound(bytes, round, roundBytes);
      const wireMs = loneMs(route, { bytes: size, stretch: stretchOf(route, size) });
      return terms.callMs + (size > 0 ? route.stepMs + route.peerMs + route.latencyMs + wireMs : 0);
    };
    return sum(range(rounds).map(roundMs));
  }

  const aloneMs = timeMs({});
  const shape: CallShape = {
    rounds,
    chunks: Math.ceil(bytes / chunkBytes),
    costs,
    planOf(round, member) {
      const size = countInRound(bytes, round, roundBytes);
      return member === from
        ? pointToPointPlan('send', to, size, chunkBytes)
        : pointToPointPlan('recv', from, size, chunkBytes);
    },
    aloneMs: () => aloneMs,
    slowdown: (crowding) => timeMs(crowding) / aloneMs,
    startsTogether: false,
    isEager: isEagerSend(bytes),
  };
  const loads = loadsOf([{ from, to, bytes, transfers: 1, activity: 1 }], topology, costs.network, 1, rounds);
  return { ranks: [from, to], topology, members: [from, to], shape, loads };
}
