import { fingerprint, obtain, range } from '@hccl/base';
import { type Algorithm, type Plan, type Problem, prove, roundsOf, type Schedule } from '@hccl/schedule';

type Counts = Problem['counts'];

/** How a call's blocks are divided among its rounds. */
export interface Division {
  count: number;
  /** How many elements of each block come before a round. */
  startOf(round: number): number;
}

export const evenly = (counts: Counts, perRound: number): Division => ({
  count: roundsOf(counts, perRound),
  startOf: (round) => round * perRound,
});

export const endingAt = (ends: readonly number[]): Division => ({
  count: ends.length,
  startOf: (round) => ends[round - 1] ?? 0,
});

/** How many of a block's `count` elements fall in a round. */
export const shareOf = (count: number, { startOf }: Division, round: number): number =>
  Math.max(0, Math.min(count, startOf(round + 1)) - startOf(round));

const sharesOf = (counts: Counts, division: Division, round: number): Counts =>
  typeof counts === 'number'
    ? shareOf(counts, division, round)
    : counts.map((count) => shareOf(count, division, round));

/** The rounds of a call whose counts are all known. Rounds of equal counts share a plan, which is built on first use. */
export class Rounds {
  /** A digest of every rank's schedules, where those come from a plug-in. */
  digest: string | undefined;
  private readonly byRound: Plan[] = [];
  private readonly byCounts = new Map<string, Plan>();

  constructor(
    readonly algorithm: string,
    private readonly counts: Counts,
    readonly division: Division,
    private readonly build: (counts: Counts) => Plan,
  ) {}

  /**
   * Proves all rounds of a plug-in at once, as it may be wrong at any size that `init` did not try. The plans come from
   * the very schedules that were proved.
   */
  static proved(
    algorithm: Algorithm,
    problem: Problem,
    division: Division,
    lower: (schedules: Schedule[], problem: Problem) => Plan,
  ): Rounds {
    const digests: string[] = [];
    const rounds = new Rounds(algorithm.name, problem.counts, division, (counts) => {
      const schedules = prove(algorithm, { ...problem, counts });
      digests.push(...schedules.map(fingerprint));
      return lower(schedules, { ...problem, counts });
    });
    for (const round of range(division.count)) rounds.plan(round);
    rounds.digest = fingerprint(digests);
    return rounds;
  }

  /** What runs, for ranks to compare. */
  get description(): string {
    return this.digest === undefined ? this.algorithm : `${this.algorithm} (digest ${this.digest})`;
  }

  plan(round: number): Plan {
    return (this.byRound[round] ??= this.planFor(sharesOf(this.counts, this.division, round)));
  }

  private planFor(counts: Counts): Plan {
    return obtain(this.byCounts, String(counts), () => this.build(counts));
  }
}
