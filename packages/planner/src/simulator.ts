// Runs the plans of all ranks on the network model, with the engine's own pacing and no clock.
import { ignore, largest, range, sum, TimeHeap } from '@hccl/base';
import { crossingOf, hasSharedHops, Pacer, stretchOf, type InboundChunk, type Network, type Route } from '@hccl/fabric';
import {
  isReceive,
  lower,
  loweringStyleFor,
  PlanCosts,
  PlanRun,
  stepsOf,
  wrap,
  type Algorithm,
  type LoweringStyle,
  type Plan,
  type Problem,
  type Step,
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

const UNDILATED = 1;

export class Simulator {
  readonly ranks = new Map<number, SimulatedRank>();
  /** Sends that go elsewhere than to the receive of the same ordinal at their peer. */
  readonly diverted = new Map<Task, Delivery>();
  private readonly style: LoweringStyle;
  private readonly events = new TimeHeap<() => void>();
  private readonly pacer = new Pacer((time, action) => this.events.push(time, action));

  constructor(
    private readonly problem: Problem,
    private readonly network: Network,
    chunkBytes?: number,
  ) {
    const style = loweringStyleFor(network);
    this.style = { ...style, chunkBytes: chunkBytes ?? style.chunkBytes };
  }

  addRank(index: number, steps: Step[]): void {
    const { problem, network } = this;
    const { topology } = problem;
    // Signals take no emulated time when all ranks start together, so they are left out.
    const plan = lower(steps, problem, index, this.style, true);
    const rank: SimulatedRank = {
      index,
      plan,
      run: new PlanRun(plan, (task) => this.begin(rank, task), ignore),
      arrivals: new Array(plan.tasks.length),
      costs: new PlanCosts(plan, network, topology, index),
      receivesFrom: new Map(plan.receives.map(({ peer, tasks }) => [peer, tasks])),
    };
    this.ranks.set(index, rank);
  }

  run(): Simulation {
    const ranks = [...this.ranks.values()];
    for (const { run } of ranks) {
      run.reset(0);
      run.start();
    }
    while (this.events.nextTime < Infinity) this.events.pop()();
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
  private tryReceive({ run, arrivals }: SimulatedRank, task: Task): void {
    const arrivedAt = arrivals[task.index];
    if (arrivedAt !== undefined && run.isReady(task)) run.finish(task, Math.max(arrivedAt, run.readyAt(task)));
  }

  private send(sender: SimulatedRank, task: Task): void {
    const { pacer } = this;
    const { bytes } = task;
    const { peer } = sender.plan.sends[task.traffic];
    const { receiver, receive, route } = this.diverted.get(task) ?? this.deliveryOf(sender, task, peer);
    const distance = wrap(peer - sender.index, this.problem.topology.length);
    const stretch = stretchOf(route, task.transferBytes);
    const arrived = (time: number): void => {
      receiver.arrivals[receive.index] = time;
      this.tryReceive(receiver, receive);
    };
    const departed = (start: number, end: number): void => {
      this.deliver(chunk, route, start);
      sender.run.finish(task, end);
    };
    const chunk = { bytes, stretch, distance, takeSetupMs: () => sender.costs.takeSetupMs(task), departed, arrived };
    pacer.send(chunk, route, sender.run.readyAt(task), UNDILATED);
  }

  private deliver(chunk: InboundChunk, route: Route, departedAt: number): void {
    const { pacer } = this;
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

/** Runs one round on every rank. */
export function simulateRound(
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
  chunkBytes?: number,
): Simulation {
  const simulator = new Simulator(problem, network, chunkBytes);
  for (const rank of range(problem.topology.length)) simulator.addRank(rank, stepsOf(algorithm, problem, rank));
  return simulator.run();
}
