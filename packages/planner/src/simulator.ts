import { obtain, range, sum, TimeHeap } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import { type Fabric, Ports, type Route, routeBetween } from '@hccl/fabric';
import { type Algorithm, lower, type Plan, type Problem, scheduleOf, type Task, traitsOf, wrap } from '@hccl/schedule';

interface Rank {
  index: number;
  plan: Plan;
  waits: number[];
  /** For each task, the latest deadline of those it waits for. */
  times: Float64Array;
  routes: Route[];
  ports: Ports;
}

/** Where a send lands. */
type Wiring = (sender: Rank, send: Task) => [receiver: Rank, receive: Task];

export interface Simulation {
  ms: number;
  /** How many tasks it took, as a measure of its own cost. */
  work: number;
}

class Simulator {
  readonly ranks: Map<number, Rank>;
  private readonly agenda = new TimeHeap<() => void>();
  private wiring!: Wiring;
  private end = 0;
  private finished = 0;

  constructor(
    algorithm: Algorithm,
    private readonly problem: Problem,
    fabric: Fabric,
    indexes: number[],
  ) {
    const { topology } = problem;
    const rankAt = (index: number): Rank => {
      const plan = lower(scheduleOf(algorithm, problem, index), problem, index, fabric, true);
      return {
        index,
        plan,
        // A receive waits for its chunk too.
        waits: plan.tasks.map((task) => task.waits + (task.kind === 'recv' || task.kind === 'reduce' ? 1 : 0)),
        times: new Float64Array(plan.tasks.length),
        routes: plan.sends.map(({ peer }) => routeBetween(fabric, topology[index], topology[peer])),
        ports: new Ports((time, action) => this.agenda.push(time, action)),
      };
    };
    this.ranks = new Map(indexes.map((index) => [index, rankAt(index)]));
  }

  /** Each send goes to the receive of the same number at its peer. */
  get direct(): Wiring {
    const inboxes = new Map(
      [...this.ranks].map(([index, { plan }]) => [
        index,
        new Map(plan.receives.map(({ peer, tasks }) => [peer, tasks])),
      ]),
    );
    return (sender, send) => {
      const { peer } = sender.plan.sends[send.traffic];
      return [this.ranks.get(peer)!, inboxes.get(peer)!.get(sender.index)![send.ordinal]];
    };
  }

  /** From a common start until the last rank is done. `ms` is Infinity if some task never ran. */
  run(wiring: Wiring): Simulation {
    const ranks = [...this.ranks.values()];
    this.wiring = wiring;
    for (const rank of ranks) {
      for (const task of rank.plan.tasks.filter(({ index }) => rank.waits[index] === 0)) this.begin(rank, task);
    }
    while (this.agenda.nextTime < Infinity) this.agenda.pop()();
    const work = sum(ranks.map(({ plan }) => plan.tasks.length));
    return { ms: this.finished === work ? this.end : Infinity, work };
  }

  private release(rank: Rank, index: number, time: number): void {
    rank.times[index] = Math.max(rank.times[index], time);
    if (--rank.waits[index] === 0) this.begin(rank, rank.plan.tasks[index]);
  }

  private finish(rank: Rank, task: Task, time: number): void {
    this.finished++;
    this.end = Math.max(this.end, time);
    for (const next of task.next) this.release(rank, next, time);
  }

  private begin(sender: Rank, task: Task): void {
    const readyAt = sender.times[task.index];
    if (task.kind !== 'send') return this.finish(sender, task, readyAt);
    const route = sender.routes[task.traffic];
    const [receiver, receive] = this.wiring(sender, task);
    const distance = wrap(sender.plan.sends[task.traffic].peer - sender.index, this.problem.topology.length);
    const sendMs = task.bytes * route.sendMsPerByte;
    const receiveMs = task.bytes * route.receiveMsPerByte;
    const arrive = (time: number): void => this.release(receiver, receive.index, time);
    const depart = (time: number): void => {
      receiver.ports.receive(route.receivePort, {
        distance,
        headAt: time + route.latencyMs,
        sendMs,
        receiveMs,
        arrive,
      });
      this.finish(sender, task, time + sendMs);
    };
    sender.ports.send(route.sendPort, { distance, readyAt, sendMs, depart });
  }
}

/** Runs one round of every rank on the fabric model. */
export function simulateRound(algorithm: Algorithm, problem: Problem, fabric: Fabric): Simulation {
  const simulator = new Simulator(algorithm, problem, fabric, range(problem.topology.length));
  return simulator.run(simulator.direct);
}

/**
 * Runs one server only, for a cluster too large to run whole. Where all servers do alike, what leaves this one comes
 * back in at the same step and position. Undefined where they do not, and for short schedules: in those it matters
 * whose slice comes first, and the estimate by steps is the nearer.
 */
export function simulateOneServer(algorithm: Algorithm, problem: Problem, fabric: Fabric): Simulation | undefined {
  const { topology, collective, counts } = problem;
  const servers = serversOf(topology);
  const [local] = servers;
  const alike =
    servers.every((ranks) => ranks.length === local.length) &&
    typeof counts === 'number' &&
    fabric.overrides.length === 0;
  if (!alike || servers.length === 1 || traitsOf(collective).rooted) return undefined;
  if (scheduleOf(algorithm, problem, 0).length <= 3 * Math.log2(topology.length)) return undefined;
  const position = new Map(servers.flatMap((ranks) => ranks.map((rank, i) => [rank, i])));
  const simulator = new Simulator(algorithm, problem, fabric, local);
  const crossings = { sends: new Map<string, [Rank, Task][]>(), receives: new Map<string, [Rank, Task][]>() };
  for (const rank of simulator.ranks.values()) {
    for (const task of rank.plan.tasks.filter(({ traffic }) => traffic >= 0)) {
      const side = task.kind === 'send' ? 'sends' : 'receives';
      const { peer } = rank.plan[side][task.traffic];
      const ends = (side === 'sends' ? [rank.index, peer] : [peer, rank.index]).map((each) => position.get(each));
      if (!simulator.ranks.has(peer)) obtain(crossings[side], `${task.step} ${ends}`, () => []).push([rank, task]);
    }
  }
  const mirrored = new Map<Task, [Rank, Task]>();
  for (const [key, sends] of crossings.sends) {
    const receives = crossings.receives.get(key);
    if (receives?.length !== sends.length) return undefined;
    sends.forEach(([, send], i) => mirrored.set(send, receives[i]));
  }
  const { direct } = simulator;
  const result = simulator.run((sender, send) => mirrored.get(send) ?? direct(sender, send));
  return result.ms < Infinity ? result : undefined;
}
