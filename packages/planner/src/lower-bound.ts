// A time that no algorithm can beat: that of the bytes which must cross into or out of a rank or a server.
import { ascending, sum } from '@hccl/base';
import { serversOf, type Topology } from '@hccl/cluster';
import { type Network, type Resource, sendHop } from '@hccl/fabric';
import { meanCount, patternOf, type Problem } from '@hccl/schedule';

/** Bytes a millisecond that can leave a set of ranks, over all their ports together. */
function capacityOf(group: number[], topology: Topology, network: Network): number {
  const inside = new Set(group);
  const outside = topology.filter((_, rank) => !inside.has(rank));
  const rateOf = (rank: number): number => {
    const rates = new Map<Resource, number>();
    for (const seat of outside) {
      const { resource, msPerByte } = sendHop(network.route(topology[rank], seat));
      rates.set(resource, Math.max(rates.get(resource) ?? 0, 1 / msPerByte));
    }
    return sum([...rates.values()]);
  };
  return sum(group.map(rateOf));
}

/** How long the traffic between `groups` takes at their full rate. */
function crossingMs(groups: number[][], problem: Problem, network: Network): number {
  if (groups.length === 1) return 0;
  const { topology, root } = problem;
  const blockBytes = meanCount(problem) * problem.elementBytes;
  const group = groups.find((ranks) => ranks.includes(root))!;
  const outsiders = topology.length - group.length;
  const rate = capacityOf(group, topology, network);
  switch (patternOf(problem.collective)) {
    case 'allReduce': {
      // The 2(g - 1)n bytes may be spread over the groups in any way, so only their total rate limits them.
      const totalRate = network.isUniformOn(topology)
        ? rate * groups.length
        : sum(groups.map((each) => capacityOf(each, topology, network)));
      return (2 * (groups.length - 1) * blockBytes) / totalRate;
    }
    case 'broadcast':
    case 'reduce':
      return blockBytes / rate;
    case 'allToAll':
      return (outsiders * group.length * blockBytes) / rate;
    default:
      return (outsiders * blockBytes) / rate;
  }
}

/** 0 if the network is not paced. */
export function lowerBoundUs(problem: Problem, network: Network): number {
  const { topology, root } = problem;
  if (topology.length === 1 || meanCount(problem) === 0 || !network.paced) return 0;
  // An algorithm may route round a degraded link, so its latency sets no bound.
  const healthy = network.healthy();
  const others = topology.filter((_, rank) => rank !== root);
  const latenciesMs = ascending(others.map((seat) => healthy.route(topology[root], seat).latencyMs));
  const eachAlone = topology.map((_, rank) => [rank]);
  const wireMs = Math.max(crossingMs(eachAlone, problem, network), crossingMs(serversOf(topology), problem, network));
  return 1000 * Math.max(wireMs + latenciesMs[0], latenciesMs.at(-1)!);
}
