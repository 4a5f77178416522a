// What a call puts on each link, which is the same however it is timed.
import { getOrInsert, groupBy, mixed, range, sum } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { type Network, type NetworkLink, occupancyMs, stepMsOf, stretchOf } from '@hccl/fabric';
import {
  axesOf,
  type DigestOfRank,
  holdsForAll,
  likelySymmetry,
  type Outline,
  outlineOf,
  type SizedTransfer,
  Symmetry,
  walkLinks,
} from '@hccl/planner';
import type { Algorithm, Problem } from '@hccl/schedule';

/** All that one member sends to another, or receives from it, as one transfer. */
export interface PairTraffic extends SizedTransfer {
  /** In how many steps, and what share those are of the steps in which the sender sends at all. */
  count: number;
  activity: number;
  /** Its share of the startup of those steps, which it splits with the sender's other peers. */
  steps: number;
}

/** One call's use of one link. */
export interface CallLoad {
  link: NetworkLink;
  bytes: number;
  /** How long its bytes hold the link, and how long with its startup costs too. */
  wireMs: number;
  ms: number;
  /** Its weight in fair sharing there, where a lone transfer has 1. */
  weight: number;
  /** For how many calls on that link it stands. */
  copies: number;
}

/** On more ranks than this, writing the steps of every one would take long. */
const MAX_RANKS_WRITTEN = 64;

function sendsOf(algorithm: Algorithm, problem: Problem, rank: number): PairTraffic[] {
  const sends = outlineOf(algorithm, problem, rank).transfers.filter(({ action }) => action === 'send');
  const inStep = new Map(groupBy(sends, ({ step }) => step).map((some) => [some[0].step, some.length]));
  return groupBy(sends, ({ peer }) => peer).map((some) => ({
    ...some[0],
    // As one step, so that each peer's costs are visited once.
    step: 0,
    bytes: sum(some.map(({ bytes }) => bytes)),
    count: some.length,
    activity: some.length / inStep.size,
    steps: sum(some.map(({ step }) => 1 / inStep.get(step)!)),
  }));
}

/** By member. */
export function trafficOf(algorithm: Algorithm, problem: Problem, seeksSymmetry: boolean): Outline<PairTraffic>[] {
  const size = problem.topology.length;
  const written: PairTraffic[][] = [];
  const sendsBy = (rank: number): PairTraffic[] => (written[rank] ??= sendsOf(algorithm, problem, rank));
  const axes = seeksSymmetry && size > MAX_RANKS_WRITTEN ? axesOf(problem.topology) : [];
  const digestOf: DigestOfRank = (rank, seen) =>
    sendsBy(rank).reduce((hash, { peer, count }) => mixed(mixed(hash, seen(peer)), count), 0);
  const likely = likelySymmetry(axes, digestOf);
  const symmetry = holdsForAll(likely, size, digestOf) ? likely : new Symmetry();
  const outlines = range(size).map((rank): Outline<PairTraffic> => ({ rank, steps: 1, transfers: [] }));
  for (const { rank, transfers } of outlines) {
    for (const send of sendsBy(symmetry.representativeOf(rank))) {
      const peer = symmetry.seenFrom(rank, send.peer, -1);
      transfers.push({ ...send, peer });
      outlines[peer].transfers.push({ ...send, action: 'recv', peer: rank });
    }
  }
  return outlines;
}

/** `scale` multiplies the traffic's bytes, `rounds` is how often the call goes through its steps, and `starts` how often it pays for those. */
export function loadsOf(
  traffic: Outline<PairTraffic>[],
  topology: Topology,
  network: Network,
  scale: number,
  rounds: number,
  starts: number,
): CallLoad[] {
  const loads = new Map<NetworkLink, CallLoad>();
  for (const outline of traffic) {
    const sharedLinks = new Set<CallLoad>();
    walkLinks(
      network,
      topology,
      outline,
      ({ bytes: unscaled, count, activity, steps }, route, hop, _paysStep, paysPeer) => {
        const { link } = hop;
        const bytes = unscaled * scale;
        const load = getOrInsert(loads, link, () => ({ link, bytes: 0, wireMs: 0, ms: 0, weight: 0, copies: 1 }));
        load.bytes += bytes;
        const transferBytes = bytes / count / rounds;
        const wireMs = occupancyMs(hop, { bytes, stretch: stretchOf(route, transferBytes) });
        load.wireMs += wireMs;
        load.ms += wireMs + (paysPeer ? starts * (steps * stepMsOf(route, transferBytes) + count * route.peerMs) : 0);
        // At a port the peers take turns, and at a shared link the ranks behind it.
        if (link.kind === 'port') load.weight += activity;
        else sharedLinks.add(load);
      },
    );
    for (const load of sharedLinks) load.weight++;
  }
  for (const load of loads.values()) load.weight = Math.max(1, load.weight);
  return [...loads.values()];
}
