// A cheap stand-in for the simulator, from the steps of a few ranks.
import { largest, range, sum } from '@hccl/base';
import { MAX_RANKS, serversOf } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import {
  type Algorithm,
  countOf,
  loweringStyleFor,
  type Problem,
  type Step,
  stepsOf,
  traitsOf,
  wrap,
} from '@hccl/schedule';
import { loopbackMs } from './loopback.js';
import { type PortLoad, portTimes } from './port-times.js';

export interface Estimate {
  /** With every overlap that could happen, which suits a search for what might win. */
  hopefulMs: number;
  /** Without the overlap of steps on different ports, which is the better guess where nothing is simulated. */
  likelyMs: number;
  steps: number;
  /** The port that is busy for longest. Unpaced, a choice does not need it, and it would be much of the work. */
  busiest(): PortLoad;
  /** Roughly how many tasks a simulation would take. */
  work: number;
  /** Equal for algorithms that send the same amounts to the same peers here. */
  likeness: number;
}

/** A cluster up to this size is sampled whole. Where ranks differ more, or the mean load counts, twice that is. */
const SMALL_CLUSTER = 4;
const OVERRIDES_SAMPLED = 4;
/** Ranks spread through the cluster, as shares of its size. Ninths keep them off the powers of two. */
const INNER_NINTHS = [2, 3, 5, 7];
const HASH_MULTIPLIER = 0x2c1b3c6d;

/** All ranks of a small cluster; of a large one, those at the edges, where algorithms have their special cases. */
export function sampleRanks({ topology, root, collective }: Problem, network: Network): number[] {
  const size = topology.length;
  const needsMore = traitsOf(collective).rooted || !network.paced;
  if (size <= (needsMore ? 2 * SMALL_CLUSTER : SMALL_CLUSTER)) return range(size);
  const servers = serversOf(topology).sort((a, b) => a.length - b.length);
  const edges = [root, root + 1, root - 1, root + (size >> 1), servers[0][0], servers.at(-1)!.at(-1)!];
  // Unpaced, the mean load counts too, and the edges alone would misjudge it.
  const inner = network.paced ? [] : INNER_NINTHS.map((ninths) => Math.floor((ninths * size) / 9));
  const degraded = new Set(network.degraded.slice(0, OVERRIDES_SAMPLED).flat());
  const slow = range(size).filter((rank) => degraded.has(topology[rank].worldRank));
  return [...new Set([...edges, ...inner, ...slow].map((rank) => wrap(rank, size)))];
}

function likenessOf(sample: Step[][]): number {
  let hash = 0;
  const mix = (value: number): void => {
    hash = (Math.imul(hash ^ (hash >>> 15), HASH_MULTIPLIER) + value) | 0;
  };
  for (const steps of sample) {
    for (const { transfers, fenced } of steps) {
      if (transfers.length > 0) mix(fenced && steps.length > 1 ? 1 : 2);
      for (const { action, peer, slices } of transfers) if (action === 'send') mix(peer + MAX_RANKS * countOf(slices));
    }
  }
  return hash;
}

function chunksIn(steps: Step[], perChunk: number): number {
  let chunks = 0;
  for (const { transfers } of steps) {
    for (const { slices } of transfers)
      for (const { start, end } of slices) chunks += Math.ceil((end - start) / perChunk);
  }
  return chunks;
}

export function estimateRound(
  algorithm: Algorithm,
  problem: Problem,
  network: Network,
  ranks: number[] = sampleRanks(problem, network),
): Estimate {
  const sample = new Map(ranks.map((rank) => [rank, stepsOf(algorithm, problem, rank)]));
  const allSteps = [...sample.values()];
  const perChunk = loweringStyleFor(network).chunkBytes / problem.elementBytes;
  const chunks = sum(allSteps.map((steps) => chunksIn(steps, perChunk)));
  const shape = {
    steps: largest(allSteps.map((steps) => steps.length)),
    work: (chunks / ranks.length) * problem.topology.length,
    likeness: likenessOf(allSteps),
  };
  if (network.paced) {
    const { hopefulMs, likelyMs, busiest } = portTimes(sample, problem, network);
    return { ...shape, hopefulMs, likelyMs, busiest: () => busiest };
  }
  const ms = loopbackMs(allSteps, problem);
  return { ...shape, hopefulMs: ms, likelyMs: ms, busiest: () => portTimes(sample, problem, network).busiest };
}
