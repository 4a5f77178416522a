// Runs the plans of all ranks on the network model, with the engine's own pacing and no clock.
import { ignore, largest, range, sum, TimeHeap } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import {
  costOf,
  crossingOf,
  EAGER_LIMIT,
  hasSharedHops,
  Pacer,
  stretchOf,
  type InboundChunk,
  type Network,
  type Route,
} from '@hccl/fabric';
import {
  isReceive,
  lower,
  loweringStyleFor,
  PlanCosts,
  PlanRun,
  SIGNAL_STEP,
  stepsOf,
  wrap,
  type Algorithm,
  type Plan,
  type Problem,
  type Task,
} from '@hccl/schedule';

export interface SimulatedRank {
  index: number;
  plan: Plan;
  run: PlanRun;
  /** By task: when a receive's chunk arrived. Undefined until it has. */
  arrivals: (number | undefined)[];
  costs: PlanCosts;
  /** The receives from each peer, by ordinal. */
  receivesFrom: Map<number, Task[]>;
  /** When it began the round. Undefined until it has. */
  postedAt: number | undefined;
  /** The sends of its peers that wait for that. */
  held: (() => void)[];
}

/** Where a chunk lands, and how it gets there. */
export interface Delivery {
  receiver: SimulatedRank;
  receive: Task;
  route: Route;
}

export interface Simulation {
  /** From a common start until the last rank is done. Infinity if some task never ran. */
  ms: number;
  /** How many tasks it took, as a measure of its own cost. */
  work: number;
  /** Set if it is no better than an estimate. */
  isRough?: boolean;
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
  now = 0;
  readonly pacer = new Pacer((time, action) => this.at(time, action));
  private readonly events = new TimeHeap<() => void>();

  at(time: number, action: () => void): void {
    this.events.push(time, action);
  }

  /** Runs until nothing is left to happen. */
  run(): void {
    const { events } = this;
    while (events.nextTime < Infinity) {
      this.now = events.nextTime;
      events.pop()();
    }
  }
}

/** One round. */
export class Simulator {
  readonly ranks = new Map<number, SimulatedRank>();
  /** Sends that go elsewhere than to the receive of the same ordinal at their peer. */
  readonly diverted = new Map<Task, Delivery>();
  /** Hears when each chunk of data leaves its sender's port. */
  onDeparture: ((departure: Departure) => void) | undefined;

  constructor(
    private readonly topology: Topology,
    private readonly network: Network,
    private readonly clock: SimulatedClock = new SimulatedClock(),
  ) {}

  /** `onEnd` hears when the rank will be done, as soon as that is known. */
  addRank(index: number, plan: Plan, onEnd: (time: number) => void = ignore): void {
    const rank: SimulatedRank = {
      index,
      plan,
      run: new PlanRun(
        plan,
        (task) => this.begin(rank, task),
        () => onEnd(rank.run.endAt),
      ),
      arrivals: new Array(plan.tasks.length),
      costs: new PlanCosts(plan, this.network, this.topology, index),
      receivesFrom: new Map(plan.receives.map(({ peer, tasks }) => [peer, tasks])),
      postedAt: undefined,
      held: [],
    };
    this.ranks.set(index, rank);
  }

  /** One rank begins now, and its first chunk may leave `callMs` later. All ranks must have been added. */
  start(index: number, callMs: number): void {
    const rank = this.ranks.get(index)!;
    rank.postedAt = this.clock.now;
    for (const send of rank.held.splice(0)) send();
    rank.run.reset(this.clock.now + callMs);
    rank.run.start();
  }

  /** Runs it alone, with all ranks starting together. */
  run(): Simulation {
    const ranks = [...this.ranks.values()];
    for (const rank of ranks) rank.postedAt = this.clock.now;
    for (const { index } of ranks) this.start(index, 0);
    this.clock.run();
    const hasEnded = ranks.every(({ run }) => run.left === 0);
    return {
      ms: hasEnded ? largest(ranks.map(({ run }) => run.endAt)) : Infinity,
      work: sum(ranks.map(({ plan }) => plan.tasks.length)),
    };
  }

  private begin(rank: SimulatedRank, task: Task): void {
    if (task.kind === 'send') this.send(rank, task);
    else if (isReceive(task)) this.tryReceive(rank, task);
    else rank.run.finish(task, rank.run.readyAt(task));
  }

  /** A receive is done once it is ready and its chunk has arrived, in either order. */
  private tryReceive({ run, arrivals, postedAt }: SimulatedRank, task: Task): void {
    const arrivedAt = arrivals[task.index];
    if (arrivedAt === undefined || postedAt === undefined || !run.isReady(task)) return;
    run.finish(task, Math.max(arrivedAt, run.readyAt(task)));
  }

  private send(sender: SimulatedRank, task: Task): void {
    const { pacer } = this.clock;
    const { bytes } = task;
    const traffic = sender.plan.sends[task.traffic];
    const { peer } = traffic;
    const { receiver, receive, route } = this.diverted.get(task) ?? this.deliveryOf(sender, task, peer);
    const clearedAt = costOf(traffic.bytes, traffic.tasks.length) <= EAGER_LIMIT ? 0 : receiver.postedAt;
    if (clearedAt === undefined) return void receiver.held.push(() => this.send(sender, task));
    const readyAt = Math.max(sender.run.readyAt(task), clearedAt);
    const arrived = (time: number): void => {
      receiver.arrivals[receive.index] = time;
      this.tryReceive(receiver, receive);
    };
    if (task.step === SIGNAL_STEP) {
      sender.run.finish(task, readyAt);
      return this.clock.at(readyAt, () => arrived(readyAt));
    }
    const distance = wrap(peer - sender.index, this.topology.length);
    const stretch = stretchOf(route, task.transferBytes);
    const departed = (start: number, end: number): void => {
      this.onDeparture?.({ from: sender.index, to: peer, route, step: task.step, bytes, startMs: start, endMs: end });
      this.deliver(chunk, route, start);
      sender.run.finish(task, end);
    };
    const chunk = { bytes, stretch, distance, takeSetupMs: () => sender.costs.takeSetupMs(task), departed, arrived };
    pacer.send(chunk, route, readyAt, UNDILATED);
  }

  private deliver(chunk: InboundChunk, route: Route, departedAt: number): void {
    const { pacer } = this.clock;
    const receive = (delayMs: number): void => void pacer.receive(chunk, route, departedAt + delayMs, UNDILATED);
    if (hasSharedHops(route)) pacer.cross(route, crossingOf(route, chunk, departedAt, UNDILATED), receive);
    else receive(0);
  }

  private deliveryOf(sender: SimulatedRank, send: Task, peer: number): Delivery {
    const receiver = this.ranks.get(peer)!;
    const receive = receiver.receivesFrom.get(sender.index)![send.ordinal];
    return { receiver, receive, route: sender.costs.sendRoutes[send.traffic] };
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

/** Runs one round on every rank. */
export function simulateRound(
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
  chunkBytes?: number,
): Simulation {
  const simulator = new Simulator(problem.topology, network);
  for (const rank of range(problem.topology.length))
    simulator.addRank(rank, simulatedPlan(algorithm, problem, rank, network, chunkBytes));
  return simulator.run();
}
