// What a call puts on each link, which is the same however it is timed.
import { getOrInsert } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { occupancyMs, stretchOf, type Network, type NetworkLink } from '@hccl/fabric';
import { countOf, stepsOf, type Algorithm, type Problem } from '@hccl/schedule';

/** All that one member sends to another. */
export interface PairTraffic {
  from: number;
  to: number;
  bytes: number;
  /** In how many steps, and what share those are of the steps in which the sender sends at all. */
  transfers: number;
  activity: number;
}

/** One call's use of one link. */
export interface CallLoad {
  link: NetworkLink;
  bytes: number;
  /** How long its bytes hold the link. */
  ms: number;
  /** How many turns the call gets there, for each turn of a lone transfer. */
  turns: number;
}

export function trafficOf(algorithm: Algorithm, problem: Problem): PairTraffic[] {
  return problem.topology.flatMap((_, from) => {
    const byPeer = new Map<number, PairTraffic>();
    const steps = stepsOf(algorithm, problem, from)
      .map(({ transfers }) => transfers.filter(({ action }) => action === 'send'))
      .filter((sends) => sends.length > 0);
    for (const { peer: to, slices } of steps.flat()) {
      const pair = getOrInsert(byPeer, to, () => ({ from, to, bytes: 0, transfers: 0, activity: 0 }));
      pair.bytes += countOf(slices) * problem.elementBytes;
      pair.transfers++;
      pair.activity += 1 / steps.length;
    }
    return [...byPeer.values()];
  });
}

/** `scale` multiplies the traffic's bytes, and `rounds` is how often the call goes through its steps. */
export function loadsOf(
  traffic: PairTraffic[],
  topology: Topology,
  network: Network,
  scale: number,
  rounds: number,
): CallLoad[] {
  const loads = new Map<NetworkLink, CallLoad>();
  const ranksOn = new Map<NetworkLink, Set<number>>();
  for (const pair of traffic) {
    const bytes = pair.bytes * scale;
    const route = network.route(topology[pair.from], topology[pair.to]);
    const stretch = stretchOf(route, bytes / pair.transfers / rounds);
    for (const hop of bytes > 0 ? route.hops : []) {
      const { link } = hop;
      const load = getOrInsert(loads, link, () => ({ link, bytes: 0, ms: 0, turns: 0 }));
      load.bytes += bytes;
      load.ms += occupancyMs(hop, { bytes, stretch });
      // At a port the peers take turns, and at a shared link the ranks behind it.
      if (link.kind === 'port') load.turns += pair.activity;
      else load.turns = getOrInsert(ranksOn, link, () => new Set()).add(hop.rank).size;
    }
  }
  return [...loads.values()].map((load) => ({ ...load, turns: Math.max(1, load.turns) }));
}
