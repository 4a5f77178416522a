// Simulates one cell in place of a cluster that is too large to run whole. A cell is a server or, if there are several
// of them, a leaf or a pod. Where all cells do alike, each chunk that leaves this one has a twin that comes into it, at
// the same step and between the same positions.
import { getOrInsert } from '@hccl/base';
import { groupsOf, type Tier } from '@hccl/cluster';
import type { Direction, Hop, Network, Route } from '@hccl/fabric';
import { isReceive, traitsOf, type Algorithm, type Problem, type Task, type Traffic } from '@hccl/schedule';
import { simulatedPlan, Simulator, type SimulatedRank, type Simulation } from './simulator.js';

interface End {
  rank: SimulatedRank;
  task: Task;
}

/** The ranks of each cell. Undefined where they are not all alike, or there is only one. */
export function cellsOf({ topology, collective, counts }: Problem, network: Network): number[][] | undefined {
  if (!network.isUniformOn(topology) || typeof counts !== 'number' || traitsOf(collective).rooted) return undefined;
  const tiers: Tier[] = network.fabric.interPod ? ['server', 'leaf', 'pod'] : ['server', 'leaf'];
  const partitions = tiers.map((tier) => groupsOf(topology, tier)).filter((groups) => groups.length > 1);
  const [cells] = partitions.sort((a, b) => a.length - b.length);
  return cells?.every(({ length }) => length === cells[0].length) ? cells : undefined;
}

/** The tasks whose peer is in another cell, by their step and the positions of their sender and receiver. */
function endsOf(simulator: Simulator, side: 'sends' | 'receives', cells: number[][]): Map<string, End[]> {
  const positions = new Map(cells.flatMap((ranks) => ranks.map((rank, position) => [rank, position])));
  const ends = new Map<string, End[]>();
  for (const rank of simulator.ranks.values()) {
    for (const task of rank.plan.tasks) {
      if (side === 'sends' ? task.kind !== 'send' : !isReceive(task)) continue;
      const { peer } = rank.plan[side][task.traffic];
      if (simulator.ranks.has(peer)) continue;
      const [from, to] = side === 'sends' ? [rank.index, peer] : [peer, rank.index];
      getOrInsert(ends, `${task.step} ${positions.get(from)} ${positions.get(to)}`, () => []).push({ rank, task });
    }
  }
  return ends;
}

/** The way out of the cell that a chunk takes, and then the way in that its twin takes. */
function splice(leaving: Route, coming: Route): Route {
  const half = ({ hops }: Route, direction: Direction): Hop[] =>
    hops.filter(({ resource }) => resource.direction === direction);
  return { ...leaving, hops: [...half(leaving, 'out'), ...half(coming, 'in')] };
}

/** Undefined where cells do not all do alike. */
export function simulateOneCell(
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
  chunkBytes?: number,
): Simulation | undefined {
  const { topology } = problem;
  const cells = cellsOf(problem, network);
  if (!cells) return undefined;

  const simulator = new Simulator(topology, network);
  for (const rank of cells[0]) simulator.addRank(rank, simulatedPlan(algorithm, problem, rank, network, chunkBytes));
  const incoming = endsOf(simulator, 'receives', cells);
  const routes = new Map<Traffic, Route>();
  for (const [key, sends] of endsOf(simulator, 'sends', cells)) {
    const receives = incoming.get(key);
    if (receives?.length !== sends.length) return undefined;
    sends.forEach(({ rank: sender, task: send }, i) => {
      const { rank: receiver, task: receive } = receives[i];
      const twin = topology[receiver.plan.receives[receive.traffic].peer];
      const route = getOrInsert(routes, sender.plan.sends[send.traffic], () =>
        splice(sender.costs.sendRoutes[send.traffic], network.route(twin, topology[receiver.index])),
      );
      simulator.diverted.set(send, { receiver, receive, route });
    });
  }
  const result = simulator.run();
  return result.ms < Infinity ? result : undefined;
}
