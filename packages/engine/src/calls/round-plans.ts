// How a call is divided into rounds, and the plan of each.
import { getOrInsert } from '@hccl/base';
import type { CallCosts, RoundTerms } from '@hccl/planner';
import { roundCountOf, type Plan, type Problem } from '@hccl/schedule';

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
export const shareOf = (count: number, { startOf }: Division, round: number): number =>
  Math.max(0, Math.min(count, startOf(round + 1)) - startOf(round));

/** The rounds of a call whose counts are all known. Rounds of equal counts share a plan, which is built on first use. */
export class RoundPlans {
  /** A digest of the schedules of all rounds, if they come from a plug-in. */
  digest: string | undefined;
  private readonly byRound: Plan[] = [];
  private readonly byCounts = new Map<string, Plan>();

  constructor(
    /** Empty for a call that has none, such as a send. */
    readonly algorithm: string,
    private readonly counts: Counts,
    readonly division: Division,
    /** Undefined for control traffic. */
    private readonly costs: CallCosts | undefined,
    /** Whether no chunk could ever wait for its deadline, so that the call runs unpaced. */
    readonly skipsPacing: boolean,
    private readonly build: (counts: Counts) => Plan,
  ) {}

  /** What runs, for ranks to compare. */
  get description(): string {
    return this.digest === undefined ? this.algorithm : `${this.algorithm} (digest ${this.digest})`;
  }

  planOf(round: number): Plan {
    return (this.byRound[round] ??= this.findPlan(round));
  }

  termsOf(round: number): RoundTerms | undefined {
    return this.costs?.termsOf(round);
  }

  private findPlan(round: number): Plan {
    const share = (count: number): number => shareOf(count, this.division, round);
    const counts = typeof this.counts === 'number' ? share(this.counts) : this.counts.map(share);
    return getOrInsert(this.byCounts, String(counts), () => this.build(counts));
  }
}
