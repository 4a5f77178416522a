// Chooses the algorithm for one spec, and builds this rank's plans, each only once.
import { fingerprint, getOrInsert, memoize, range } from '@hccl/base';
import { elementBytesOf } from '@hccl/device';
import {
  type Algorithm,
  barrierPlan,
  type Collective,
  hashOf,
  lower,
  loweringStyleFor,
  type Plan,
  pointToPointPlan,
  type Problem,
  prove,
  scheduleOf,
  type Step,
  stepsOf,
  strict,
  UNPACED_STYLE,
} from '@hccl/schedule';
import type { DeviceComm } from '../comms/device-comm.js';
import { type CallSpec, isPointToPoint } from '../contract/call-spec.js';
import { type Division, endingAt, evenly, RoundPlans } from './round-plans.js';

/** Of an allToAllV or a bundle, whose rounds may differ from call to call. */
const REMEMBERED_DIVISIONS = 4;

export class PlanCache {
  /** Counts the plans built, so that a call can tell whether it had to wait for one. */
  built = 0;
  private fixed: RoundPlans | undefined;
  private readonly agreed = new Map<string, RoundPlans>();
  private readonly exchanges = new Map<number, Plan>();

  constructor(
    private readonly spec: CallSpec,
    private readonly comm: DeviceComm,
    /** Whether it must reduce in rank order, whatever algorithm was asked for. */
    private readonly isStrict: boolean,
  ) {}

  /** For a call whose spec says all, which is any but an allToAllV. Throws if a plug-in fails its proof. */
  forSpec(): RoundPlans {
    return (this.fixed ??= this.plansOfSpec());
  }

  /** For an allToAllV, from the count of every pair. */
  forCounts(counts: number[]): RoundPlans {
    const build = (): RoundPlans => this.plansOfCollective(counts, evenly(counts, this.spec.perRound));
    return memoize(this.agreed, counts.join(), REMEMBERED_DIVISIONS, build);
  }

  /** For a bundle, from where each round ends. */
  forEnds(ends: number[]): RoundPlans {
    if (ends.length === 1) return this.forSpec();
    const build = (): RoundPlans => this.plansOfCollective(this.spec.counts, endingAt(ends));
    return memoize(this.agreed, ends.join(), REMEMBERED_DIVISIONS, build);
  }

  /** Gathers `counts` doubles from each rank. */
  exchangePlan(counts: number): Plan {
    const { rank, topology, job } = this.comm;
    const problem: Problem = {
      collective: 'allGather',
      topology,
      counts,
      elementBytes: elementBytesOf('fp64'),
      root: 0,
    };
    return getOrInsert(this.exchanges, counts, () =>
      lower(stepsOf(job.catalog.get('bruck'), problem, rank), problem, rank, UNPACED_STYLE),
    );
  }

  private plansOfSpec(): RoundPlans {
    const { kind, counts, root: peer, perRound, dtype } = this.spec;
    const { rank, members, job } = this.comm;
    const division = evenly(counts, perRound);
    const oneRound = evenly(0, perRound);
    if (kind === 'barrier') return this.roundPlans('', 0, oneRound, () => barrierPlan(rank, members.length));
    if (kind === 'split') return this.roundPlans('', 0, oneRound, () => this.exchangePlan(counts as number));
    if (!isPointToPoint(kind)) return this.plansOfCollective(counts, division);
    const { chunkBytes } = loweringStyleFor(job.network);
    return this.roundPlans('', counts, division, (count) =>
      pointToPointPlan(kind, peer, (count as number) * elementBytesOf(dtype), chunkBytes),
    );
  }

  private plansOfCollective(counts: Problem['counts'], division: Division): RoundPlans {
    const { topology, selector, job } = this.comm;
    const { kind, root, algorithm, dtype } = this.spec;
    const problem = { collective: kind as Collective, topology, counts, elementBytes: elementBytesOf(dtype), root };
    const use = (chosen: Algorithm): RoundPlans =>
      job.catalog.usesPlugin(chosen.name)
        ? this.provedPlans(chosen, problem, division)
        : this.trustedPlans(chosen, problem, division);
    if (this.isStrict) return use(strict);
    if (algorithm === undefined) return selector.pickSound((flawed) => selector.byDefault(problem, flawed), use);
    if (algorithm === 'auto') return selector.pickSound((flawed) => selector.choose(problem, flawed), use);
    return use(job.catalog.get(algorithm));
  }

  /** A built-in algorithm was proved before it was released, so only this rank's steps are needed. */
  private trustedPlans(algorithm: Algorithm, problem: Problem, division: Division): RoundPlans {
    return this.roundPlans(algorithm.name, problem.counts, division, (counts) => {
      const round = { ...problem, counts };
      return this.lower(stepsOf(algorithm, round, this.comm.rank), round);
    });
  }

  /** A plug-in may be wrong at any size that `init` did not try. So all rounds are proved now, and those very ones run. */
  private provedPlans(algorithm: Algorithm, problem: Problem, division: Division): RoundPlans {
    const hashes: string[] = [];
    const plans = this.roundPlans(algorithm.name, problem.counts, division, (counts) => {
      const schedule = scheduleOf(algorithm, { ...problem, counts });
      prove(schedule);
      hashes.push(hashOf(schedule));
      return this.lower(schedule.steps[this.comm.rank], schedule.problem);
    });
    for (const round of range(division.count)) plans.planOf(round);
    plans.digest = fingerprint(hashes);
    return plans;
  }

  private lower(steps: Step[], problem: Problem): Plan {
    const { rank, job } = this.comm;
    // These begin with an exchange, in which every rank hears from every other.
    const haveCompared = problem.collective === 'allToAllV' || this.spec.fused !== undefined;
    return lower(steps, problem, rank, loweringStyleFor(job.network, job.isOneMachine), haveCompared);
  }

  private roundPlans(
    algorithm: string,
    counts: Problem['counts'],
    division: Division,
    build: (counts: Problem['counts']) => Plan,
  ): RoundPlans {
    return new RoundPlans(algorithm, counts, division, (share) => {
      this.built++;
      return build(share);
    });
  }
}
