// Runs the plans of all ranks on the network model, with the engine's own pacing and no clock.
import { DOUBLE_ZERO, ignore, largest, TimeHeap } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import {
  costOf,
  crossingOf,
  EAGER_LIMIT,
  hasSharedHops,
  type Load,
  type Network,
  Pacer,
  type Receiver,
  type Route,
  type Sender,
} from '@hccl/fabric';
import {
  type Algorithm,
  isReceive,
  lower,
  loweringStyleFor,
  type Plan,
  PlanRun,
  type Problem,
  SIGNAL_STEP,
  stepsOf,
  wrap,
} from '@hccl/schedule';
import { PlanCosts } from './plan-costs.js';
import { spliced, Symmetry } from './symmetry.js';

/** Where the chunks of one traffic land, and how they get there. */
interface Delivery {
  receiver: SimulatedRank;
  /** Its tasks, by ordinal. */
  receives: number[];
  route: Route;
}

export interface Departure {
  from: number;
  to: number;
  route: Route;
  step: number;
  bytes: number;
  startMs: number;
  endMs: number;
}

const UNDILATED = 1;

/** Simulated time, and the queues of the network. Rounds that share one compete for its links. */
export class SimulatedClock {
  now = DOUBLE_ZERO;
  private readonly events = new TimeHeap<(time: number) => void>();
  readonly at = this.events.push.bind(this.events);
  readonly pacer = new Pacer(this.at);

  /** Runs until nothing is left to happen. */
  run(): void {
    const { events } = this;
    while (events.nextTime < Infinity) {
      this.now = events.nextTime;
      events.pop()(this.now);
    }
  }
}

/** One rank's chunks to one peer, on their way through the pacer. A chunk's number is that of its send. */
class Connection implements Sender, Receiver {
  readonly distance: number;
  private readonly peer: number;
  private readonly isEager: boolean;

  constructor(
    private readonly simulator: Simulator,
    private readonly sender: SimulatedRank,
    traffic: number,
    private readonly delivery: Delivery,
  ) {
    const { peer, bytes, tasks } = sender.plan.sends[traffic];
    this.peer = peer;
    this.distance = wrap(peer - sender.index, simulator.topology.length);
    this.isEager = costOf(bytes, tasks.length) <= EAGER_LIMIT;
  }

  send(task: number): void {
    const { clock } = this.simulator;
    const { run, plan, costs } = this.sender;
    const { receiver, route } = this.delivery;
    if (!this.isEager && !receiver.hasStarted) return void receiver.held.push(this.send.bind(this, task));
    const readyAt = Math.max(run.readyAt(task), this.isEager ? 0 : receiver.startedAt);
    if (plan.stepOf(task) === SIGNAL_STEP) {
      run.finish(task, readyAt);
      clock.at(readyAt, this.arrived.bind(this, readyAt, task));
    } else {
      const load = { bytes: plan.bytesOf(task), stretch: costs.stretchOfSend(task) };
      clock.pacer.send(this, task, load, route, readyAt, UNDILATED);
    }
  }

  takeSetupMs(task: number): number {
    return this.sender.costs.takeSetupMs(task);
  }

  departed(startMs: number, endMs: number, task: number): void {
    const { clock, onDeparture } = this.simulator;
    const { index: from, plan, run } = this.sender;
    const { route, receiver, receives } = this.delivery;
    const stretch = receiver.costs.stretchOfReceive(receives[plan.ordinalOf(task)], route);
    const load = { bytes: plan.bytesOf(task), stretch };
    onDeparture?.({ from, to: this.peer, route, step: plan.stepOf(task), bytes: load.bytes, startMs, endMs });
    if (hasSharedHops(route)) this.cross(task, load, startMs);
    else clock.pacer.receive(this, task, load, route, startMs, UNDILATED);
    run.finish(task, endMs);
  }

  arrived(time: number, task: number): void {
    const { receiver, receives } = this.delivery;
    receiver.arrived(receives[this.sender.plan.ordinalOf(task)], time);
  }

  private cross(task: number, load: Load, departedAt: number): void {
    const { pacer } = this.simulator.clock;
    const { route } = this.delivery;
    pacer.cross(route, crossingOf(route, load, departedAt, UNDILATED), (delayMs) =>
      pacer.receive(this, task, load, route, departedAt + delayMs, UNDILATED),
    );
  }
}

class SimulatedRank {
  readonly run: PlanRun;
  readonly costs: PlanCosts;
  hasStarted = false;
  startedAt = DOUBLE_ZERO;
  /** The sends of its peers that wait for it to start. */
  readonly held: (() => void)[] = [];
  /** By index into the plan's `sends`. */
  private readonly connections: (Connection | undefined)[];
  /** By task: when a receive's chunk arrived. NaN until it has. */
  private readonly arrivals: Float64Array;

  constructor(
    private readonly simulator: Simulator,
    readonly index: number,
    readonly plan: Plan,
    onEnd: (time: number) => void,
  ) {
    this.run = new PlanRun(plan, this.begin.bind(this), () => onEnd(this.run.endAt));
    this.costs = new PlanCosts(plan, simulator.network, simulator.topology, index);
    this.connections = plan.sends.map(() => undefined);
    this.arrivals = new Float64Array(plan.size).fill(NaN);
  }

  /** A receive is done once it is ready and its chunk has arrived, in either order. */
  arrived(task: number, time: number): void {
    const { run } = this;
    if (this.hasStarted && run.isReady(task)) run.finish(task, Math.max(time, run.readyAt(task)));
    else this.arrivals[task] = time;
  }

  private begin(task: number): void {
    const { plan, run } = this;
    const kind = plan.kindOf(task);
    if (kind === 'send') (this.connections[plan.trafficOf(task)] ?? this.connect(plan.trafficOf(task))).send(task);
    else if (!isReceive(kind)) run.finish(task, run.readyAt(task));
    else if (!Number.isNaN(this.arrivals[task])) this.arrived(task, this.arrivals[task]);
  }

  private connect(traffic: number): Connection {
    const { simulator, index, plan, costs } = this;
    const delivery = simulator.deliveryOf(index, plan.sends[traffic].peer, costs.sendRoutes[traffic]);
    return (this.connections[traffic] = new Connection(simulator, this, traffic, delivery));
  }
}

/** One round. */
export class Simulator {
  private readonly ranks = new Map<number, SimulatedRank>();
  /** Hears when each chunk of data leaves its sender's port. */
  onDeparture: ((departure: Departure) => void) | undefined;

  constructor(
    readonly topology: Topology,
    readonly network: Network,
    readonly clock: SimulatedClock = new SimulatedClock(),
    private readonly symmetry: Symmetry = new Symmetry(),
  ) {}

  /** `onEnd` hears when the rank will be done, as soon as that is known. */
  addRank(index: number, plan: Plan, onEnd: (time: number) => void = ignore): void {
    this.ranks.set(index, new SimulatedRank(this, index, plan, onEnd));
  }

  /** One rank begins now, and its first chunk may leave `callMs` later. All ranks must have been added. */
  start(index: number, callMs: number): void {
    const rank = this.ranks.get(index)!;
    rank.hasStarted = true;
    rank.startedAt = this.clock.now;
    for (const send of rank.held.splice(0)) send();
    rank.run.reset(this.clock.now + callMs);
    rank.run.start();
  }

  /** Runs it alone, with all ranks starting together. Gives the time until the last is done, if they all end. */
  run(algorithm: Algorithm, problem: Problem, chunkBytes?: number): number {
    for (const rank of this.symmetry.representativesAmong(this.topology.length))
      this.addRank(rank, simulatedPlan(algorithm, problem, rank, this.network, chunkBytes));
    const ranks = [...this.ranks.values()];
    for (const rank of ranks) rank.hasStarted = true;
    for (const { index } of ranks) this.start(index, 0);
    this.clock.run();
    return largest(ranks.map(({ run }) => (run.left === 0 ? run.endAt : Infinity)));
  }

  /** The chunks for a rank that is not simulated land where their twins would. */
  deliveryOf(from: number, to: number, route: Route): Delivery {
    const { symmetry, network, topology } = this;
    const receiver = this.ranks.get(symmetry.representativeOf(to))!;
    const twin = symmetry.seenFrom(to, from);
    return {
      receiver,
      receives: receiver.plan.trafficFrom(twin)!.tasks,
      route: twin === from ? route : spliced(route, network.route(topology[twin], topology[receiver.index])),
    };
  }
}

/** A rank's plan for a round that all start together. Signals then take no emulated time, so they are left out. */
export function simulatedPlan(
  algorithm: Algorithm,
  problem: Problem,
  rank: number,
  network: Network,
  chunkBytes?: number,
): Plan {
  const style = loweringStyleFor(network);
  const steps = stepsOf(algorithm, problem, rank);
  return lower(steps, problem, rank, { ...style, chunkBytes: chunkBytes ?? style.chunkBytes }, true);
}

export const simulateRound = (
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
  chunkBytes?: number,
  symmetry?: Symmetry,
): number => new Simulator(problem.topology, network, undefined, symmetry).run(algorithm, problem, chunkBytes);
