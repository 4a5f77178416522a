// Simulates one cell in place of a cluster that is too large to run whole. A cell is a server or, if there are several
// of them, a leaf or a pod. Where all cells do alike, each chunk that leaves this one has a twin that comes into it, at
// the same step and between the same positions.
import { getOrInsert } from '@hccl/base';
import { groupsOf, type Tier } from '@hccl/cluster';
import type { Direction, Hop, Network, Route } from '@hccl/fabric';
import { traitsOf, type Algorithm, type Problem } from '@hccl/schedule';
import { simulatedPlan, Simulator, type SimulatedRank, type Simulation } from './simulator.js';

interface End {
  rank: SimulatedRank;
  traffic: number;
}

/** The ranks of each cell. Undefined where they are not all alike, or there is only one. */
export function cellsOf({ topology, collective, counts }: Problem, network: Network): number[][] | undefined {
  if (!network.isUniformOn(topology) || typeof counts !== 'number' || traitsOf(collective).rooted) return undefined;
  const tiers: Tier[] = network.fabric.interPod ? ['server', 'leaf', 'pod'] : ['server', 'leaf'];
  const partitions = tiers.map((tier) => groupsOf(topology, tier)).filter((groups) => groups.length > 1);
  const [cells] = partitions.sort((a, b) => a.length - b.length);
  return cells?.every(({ length }) => length === cells[0].length) ? cells : undefined;
}

/** The traffic with other cells, by its first step and the positions of its sender and receiver. */
function endsOf(simulator: Simulator, side: 'sends' | 'receives', cells: number[][]): Map<string, End[]> {
  const positions = new Map(cells.flatMap((ranks) => ranks.map((rank, position) => [rank, position])));
  const ends = new Map<string, End[]>();
  for (const rank of simulator.ranks.values()) {
    rank.plan[side].forEach(({ peer, tasks }, traffic) => {
      if (simulator.ranks.has(peer)) return;
      const [from, to] = side === 'sends' ? [rank.index, peer] : [peer, rank.index];
      const key = `${rank.plan.stepOf(tasks[0])} ${tasks.length} ${positions.get(from)} ${positions.get(to)}`;
      getOrInsert(ends, key, () => []).push({ rank, traffic });
    });
  }
  return ends;
}

/** The way out of the cell that a chunk takes, and then the way in that its twin takes. */
function splice(leaving: Route, coming: Route): Route {
  const half = ({ hops }: Route, direction: Direction): Hop[] =>
    hops.filter(({ link }) => link.direction === direction);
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
  for (const [key, sends] of endsOf(simulator, 'sends', cells)) {
    const receives = incoming.get(key);
    if (receives?.length !== sends.length) return undefined;
    sends.forEach(({ rank: sender, traffic }, i) => {
      const { rank: receiver } = receives[i];
      const { peer, tasks } = receiver.plan.receives[receives[i].traffic];
      const route = splice(sender.costs.sendRoutes[traffic], network.route(topology[peer], topology[receiver.index]));
      sender.deliveries[traffic] = { receiver, receives: tasks, route };
    });
  }
  const result = simulator.run();
  return result.ms < Infinity ? result : undefined;
}
