// A cheap stand-in for the simulator, from the steps of a few ranks.
import { largest } from '@hccl/base';
import { MAX_RANKS } from '@hccl/cluster';
import type { Network } from '@hccl/fabric';
import { countOf, loweringStyleFor, stepsOf, type Algorithm, type Problem, type Step } from '@hccl/schedule';
import { loopbackMs } from './loopback.js';
import { portTimes, type LinkLoad, type PortTimes } from './port-times.js';
import { sampleRanks, type Sample } from './sample.js';

const HASH_MULTIPLIER = 0x2c1b3c6d;

export class Estimate {
  /** With every overlap that could happen, which suits a search for what might win. */
  readonly hopefulMs: number;
  /** Without the overlap of steps on different ports, which is the better guess where nothing is simulated. */
  readonly likelyMs: number;

  private readonly chunkBytes: number;
  private sliceLengths: Map<number, number> | undefined;
  private readonly times: PortTimes | undefined;

  constructor(
    readonly algorithm: Algorithm,
    readonly problem: Problem,
    readonly network: Network,
    private readonly sample: Sample = sampleRanks(problem, network),
    /** By sampled rank. */
    private readonly steps: Step[][] = [...sample.keys()].map((rank) => stepsOf(algorithm, problem, rank)),
  ) {
    this.chunkBytes = loweringStyleFor(network).chunkBytes;
    this.times = network.paced ? this.timesWith(this.chunkBytes) : undefined;
    this.likelyMs = this.times?.likelyMs ?? loopbackMs(this.steps, problem);
    this.hopefulMs = this.times?.hopefulMs ?? this.likelyMs;
  }

  /** The same round with other costs. */
  on(network: Network): Estimate {
    return new Estimate(this.algorithm, this.problem, network, this.sample, this.steps);
  }

  get stepCount(): number {
    return largest(this.steps.map(({ length }) => length));
  }

  /** The port or shared link that is busy for longest. */
  get busiest(): LinkLoad {
    return (this.times ?? this.timesWith(this.chunkBytes)).busiest;
  }

  /** Equal for algorithms that send the same amounts to the same peers here. */
  get likeness(): number {
    let hash = 0;
    const mix = (value: number): void => {
      hash = (Math.imul(hash ^ (hash >>> 15), HASH_MULTIPLIER) + value) | 0;
    };
    for (const steps of this.steps) {
      for (const { transfers, fenced } of steps) {
        if (transfers.length > 0) mix(fenced && steps.length > 1 ? 1 : 2);
        for (const { action, peer, slices } of transfers)
          if (action === 'send') mix(peer + MAX_RANKS * countOf(slices));
      }
    }
    return hash;
  }

  /** Roughly how many tasks a simulation of all ranks would take. */
  work(chunkBytes: number = this.chunkBytes): number {
    const { topology, elementBytes } = this.problem;
    const perChunk = chunkBytes / elementBytes;
    let chunks = 0;
    for (const [length, count] of (this.sliceLengths ??= this.countSlices()))
      chunks += count * Math.ceil(length / perChunk);
    return (chunks / this.steps.length) * topology.length;
  }

  timesWith(chunkBytes: number): PortTimes {
    return portTimes(this.sample, this.steps, this.problem, this.network, chunkBytes);
  }

  /** How many slices there are of each length. */
  private countSlices(): Map<number, number> {
    const counts = new Map<number, number>();
    for (const steps of this.steps) {
      for (const { transfers } of steps)
        for (const { slices } of transfers)
          for (const { start, end } of slices) counts.set(end - start, (counts.get(end - start) ?? 0) + 1);
    }
    return counts;
  }
}
