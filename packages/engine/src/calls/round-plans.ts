// How a call is divided into rounds, and the plan of each.
import { elementBytesOf, getOrInsert } from '@hccl/base';
import type { CallSpec } from '@hccl/device';
import type { CallCosts, RoundTerms } from '@hccl/planner';
import { type Blocks, roundCountOf, type Problem } from '@hccl/schedule';
import type { RoundPool } from '../rounds/round-pool.js';

type Counts = Problem['counts'];

/** Each round takes the same run of elements from every block. */
export interface Division {
  count: number;
  /** How many elements of each block come before a round. */
  startOf(round: number): number;
}

export const evenly = (counts: Counts, perRound: number): Division => ({
  count: roundCountOf(counts, perRound),
  startOf: (round) => round * perRound,
});

export const endingAt = (ends: readonly number[]): Division => ({
  count: ends.length,
  startOf: (round) => ends[round - 1] ?? 0,
});

/** How many of a block's `count` elements fall in a round. */
const shareOf = (count: number, { startOf }: Division, round: number): number =>
  Math.max(0, Math.min(count, startOf(round + 1)) - startOf(round));

export function blocksOf({ send, recv, dtype }: CallSpec, division: Division, round: number): Blocks {
  const share = (count: number): number => shareOf(count, division, round);
  return { inputs: send.counts.map(share), outputs: recv.counts.map(share), elementBytes: elementBytesOf(dtype) };
}

/** One round of a call, ready to run. */
export interface PlannedRound {
  readonly pool: RoundPool;
  /** Undefined for control traffic. */
  readonly terms: RoundTerms | undefined;
  /** How many elements of each block come before it. */
  readonly skipped: number;
}

/** The rounds of a call whose counts are all known. Rounds of equal counts share a plan, which is built on first use. */
export class RoundPlans {
  /** A digest of the schedules of all rounds, if they come from a plug-in. */
  digest: string | undefined = undefined;
  private readonly byRound: PlannedRound[] = [];
  private readonly byCounts = new Map<string, RoundPool>();

  constructor(
    /** Empty for a call that has none, such as a send. */
    readonly algorithm: string,
    private readonly counts: Counts,
    readonly division: Division,
    /** Undefined for control traffic. */
    private readonly costs: CallCosts | undefined,
    /** Whether no chunk could ever wait for its deadline, so that the call runs unpaced. */
    readonly skipsPacing: boolean,
    private readonly build: (counts: Counts, round: number) => RoundPool,
  ) {}

  /** What runs, for ranks to compare. */
  get description(): string {
    return this.digest === undefined ? this.algorithm : `${this.algorithm} (digest ${this.digest})`;
  }

  roundAt(round: number): PlannedRound {
    return (this.byRound[round] ??= this.plan(round));
  }

  private plan(round: number): PlannedRound {
    const { division } = this;
    const share = (count: number): number => shareOf(count, division, round);
    const counts = typeof this.counts === 'number' ? share(this.counts) : this.counts.map(share);
    const pool = getOrInsert(this.byCounts, String(counts), () => this.build(counts, round));
    return { pool, terms: this.costs?.termsOf(round), skipped: division.startOf(round) };
  }
}
