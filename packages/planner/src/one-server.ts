// Simulates one server in place of a cluster that is too large to run whole. Where all servers do alike, each chunk
// that leaves this one has a twin that comes into it, at the same step and between the same positions.
import { getOrInsert } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { type Algorithm, isReceive, type Problem, stepsOf, type Task, traitsOf } from '@hccl/schedule';
import { type SimulatedRank, type Simulation, Simulator } from './simulator.js';

/** In a schedule with no more steps than this for each doubling of the ranks, it matters whose slice comes first. */
const SHORT_STEPS_PER_DOUBLING = 3;

interface Crossing {
  rank: SimulatedRank;
  task: Task;
}

/** The tasks whose peer is in another server, by their step and the positions of their sender and receiver. */
function crossingsOf(simulator: Simulator, side: 'sends' | 'receives', servers: number[][]): Map<string, Crossing[]> {
  const positions = new Map(servers.flatMap((ranks) => ranks.map((rank, position) => [rank, position])));
  const crossings = new Map<string, Crossing[]>();
  for (const rank of simulator.ranks.values()) {
    const tasks = rank.plan.tasks.filter((task) => (side === 'sends' ? task.kind === 'send' : isReceive(task)));
    for (const task of tasks) {
      const { peer } = rank.plan[side][task.traffic];
      if (simulator.ranks.has(peer)) continue;
      const [from, to] = side === 'sends' ? [rank.index, peer] : [peer, rank.index];
      const key = `${task.step} ${positions.get(from)} ${positions.get(to)}`;
      getOrInsert(crossings, key, () => []).push({ rank, task });
    }
  }
  return crossings;
}

/** Undefined where servers do not all do alike, and for short schedules, of which the estimate by steps is nearer. */
export function simulateOneServer(algorithm: Algorithm, problem: Problem, network: Network): Simulation | undefined {
  const { topology, collective, counts } = problem;
  const servers = serversOf(topology);
  const areAlike = network.isUniformOn(topology) && typeof counts === 'number' && !traitsOf(collective).rooted;
  if (!areAlike || servers.length === 1) return undefined;
  if (stepsOf(algorithm, problem, 0).length <= SHORT_STEPS_PER_DOUBLING * Math.log2(topology.length)) return undefined;

  const simulator = new Simulator(problem, network);
  for (const rank of servers[0]) simulator.addRank(rank, stepsOf(algorithm, problem, rank));
  const incoming = crossingsOf(simulator, 'receives', servers);
  for (const [key, sends] of crossingsOf(simulator, 'sends', servers)) {
    const receives = incoming.get(key);
    if (receives?.length !== sends.length) return undefined;
    sends.forEach(({ rank: sender, task: send }, i) => {
      const { rank: receiver, task: receive } = receives[i];
      const route = network.redirect(sender.routes[send.traffic], topology[receiver.index]);
      simulator.diverted.set(send, { receiver, receive, route });
    });
  }
  const result = simulator.run();
  return result.ms < Infinity ? result : undefined;
}
