import { largest, sum } from '@hccl/base';
import { serversOf } from '@hccl/cluster';
import { type Fabric, routeBetween } from '@hccl/fabric';
import { meanCount, patternOf, type Problem } from '@hccl/schedule';

/** Bytes a millisecond that can leave a set of ranks, over all their ports together. */
function capacity(group: number[], { topology }: Problem, fabric: Fabric): number {
  const inside = new Set(group);
  return sum(
    group.map((rank) => {
      const ports = new Map<number, number>();
      topology.forEach((seat, peer) => {
        if (inside.has(peer)) return;
        const { sendPort, sendMsPerByte } = routeBetween(fabric, topology[rank], seat);
        ports.set(sendPort, Math.max(ports.get(sendPort) ?? 0, 1 / sendMsPerByte));
      });
      return sum([...ports.values()]);
    }),
  );
}

/** A time that no algorithm can beat: what must cross into or out of a rank or a server, at its full rate. 0 if unpaced. */
export function lowerBoundUs(problem: Problem, fabric: Fabric): number {
  const { topology, root } = problem;
  const size = topology.length;
  const block = meanCount(problem) * problem.elementBytes;
  const pattern = patternOf(problem.collective);
  if (size === 1 || block === 0 || !fabric.paced) return 0;
  const wireMs = (groups: number[][]): number => {
    if (groups.length === 1) return 0;
    const group = groups.find((ranks) => ranks.includes(root))!;
    const rate = capacity(group, problem, fabric);
    if (pattern === 'allReduce') {
      // The 2(g - 1)n bytes may be spread over the groups in any way, so only their total rate limits them.
      const alike =
        fabric.overrides.length === 0 && serversOf(topology).every((ranks, _, all) => ranks.length === all[0].length);
      const total = alike ? rate * groups.length : sum(groups.map((each) => capacity(each, problem, fabric)));
      return (2 * (groups.length - 1) * block) / total;
    }
    if (pattern === 'broadcast' || pattern === 'reduce') return block / rate;
    return ((size - group.length) * (pattern === 'allToAll' ? group.length : 1) * block) / rate;
  };
  const plain = { ...fabric, overrides: [] };
  const latencies = topology
    .filter((_, rank) => rank !== root)
    .map((seat) => routeBetween(plain, topology[root], seat).latencyMs);
  const wire = Math.max(wireMs(topology.map((_, rank) => [rank])), wireMs(serversOf(topology)));
  return 1000 * Math.max(wire + latencies.reduce((a, b) => Math.min(a, b)), largest(latencies));
}
