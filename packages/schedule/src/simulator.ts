import { type Fabric, Ports, type Route, routeBetween, TimeHeap } from '@hccl/cluster';
import type { Algorithm } from './algorithm.js';
import { type Problem, scheduleOf } from './collectives.js';
import { chunkBytesOf, lower } from './lower.js';
import type { Plan, Task } from './plan.js';
import { wrap } from './team.js';

interface Rank {
  index: number;
  plan: Plan;
  waits: number[];
  /** For each task, the latest deadline of those it waits for. */
  times: Float64Array;
  routes: Route[];
  ports: Ports;
  from: Map<number, Task[]>;
}

export interface Simulation {
  ms: number;
  /** How many tasks it took, as a measure of its own cost. */
  work: number;
}

/** Runs one round on the fabric model, from a common start until the last rank is done. */
export function simulateRound(algorithm: Algorithm, problem: Problem, fabric: Fabric): Simulation {
  const { topology } = problem;
  const agenda = new TimeHeap<() => void>();
  let end = 0;
  let work = 0;

  const ranks = topology.map((seat, index): Rank => {
    const plan = lower(scheduleOf(algorithm, problem, index), problem, index, chunkBytesOf(fabric), true);
    work += plan.tasks.length;
    return {
      index,
      plan,
      // A receive waits for its chunk too.
      waits: plan.tasks.map((task) => task.waits + (task.kind === 'recv' || task.kind === 'reduce' ? 1 : 0)),
      times: new Float64Array(plan.tasks.length),
      routes: plan.sends.map(({ peer }) => routeBetween(fabric, seat, topology[peer])),
      ports: new Ports((time, action) => agenda.push(time, action)),
      from: new Map(plan.receives.map(({ peer, tasks }) => [peer, tasks])),
    };
  });

  function release(rank: Rank, index: number, time: number): void {
    rank.times[index] = Math.max(rank.times[index], time);
    if (--rank.waits[index] === 0) begin(rank, rank.plan.tasks[index]);
  }

  function finish(rank: Rank, task: Task, time: number): void {
    end = Math.max(end, time);
    for (const next of task.next) release(rank, next, time);
  }

  function begin(sender: Rank, task: Task): void {
    const readyAt = sender.times[task.index];
    if (task.kind !== 'send') return finish(sender, task, readyAt);
    const route = sender.routes[task.traffic];
    const receiver = ranks[sender.plan.sends[task.traffic].peer];
    const distance = wrap(receiver.index - sender.index, topology.length);
    const sendMs = task.bytes * route.sendMsPerByte;
    const receiveMs = task.bytes * route.receiveMsPerByte;
    const arrive = (time: number): void =>
      release(receiver, receiver.from.get(sender.index)![task.ordinal].index, time);
    const depart = (time: number): void => {
      receiver.ports.receive(route.receivePort, {
        distance,
        headAt: time + route.latencyMs,
        sendMs,
        receiveMs,
        arrive,
      });
      finish(sender, task, time + sendMs);
    };
    sender.ports.send(route.sendPort, { distance, readyAt, sendMs, depart });
  }

  for (const rank of ranks) {
    for (const task of rank.plan.tasks.filter(({ index }) => rank.waits[index] === 0)) begin(rank, task);
  }
  while (agenda.nextTime < Infinity) agenda.pop()();
  return { ms: end, work };
}
