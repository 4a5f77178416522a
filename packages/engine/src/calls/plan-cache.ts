// Chooses the algorithm for one spec, and builds this rank's plans, each only once.
import { elementBytesOf, fingerprint, getOrInsert, largest, memoize, range } from '@hccl/base';
import { type CallSpec, isCollective, isControlCall, isPointToPoint, scaleForMeanOf } from '@hccl/device';
import { type CallCosts, type CallRequest, costsOfSend, type ResolvedCall } from '@hccl/planner';
import {
  averaged,
  barrierPlan,
  type Collective,
  directPlan,
  foldedScanPlan,
  hashOf,
  lower,
  type LoweringStyle,
  loweringStyleFor,
  type Plan,
  pointToPointPlan,
  type Problem,
  prove,
  scanPlan,
  scheduleOf,
  type Step,
  stepsOf,
  UNPACED_STYLE,
} from '@hccl/schedule';
import type { DeviceComm } from '../comms/device-comm.js';
import { RoundPool } from '../rounds/round-pool.js';
import { blocksOf, type Division, endingAt, evenly, RoundPlans } from './round-plans.js';

/** Of an allToAllV or a bundle, whose rounds may differ from call to call. */
const REMEMBERED_DIVISIONS = 4;

export class PlanCache {
  /** What `forSpec` has given, if it has been asked. */
  fixed: RoundPlans | undefined = undefined;
  private request: (CallRequest & { algorithm?: string }) | undefined = undefined;
  private readonly agreed = new Map<string, RoundPlans>();
  private readonly exchanges = new Map<number, RoundPool>();

  constructor(
    private readonly spec: CallSpec,
    private readonly comm: DeviceComm,
    /** Whether a scan must fold all its terms at once. */
    private readonly isStrict: boolean,
    /** Whether its sums must be divided for a mean. */
    private readonly averages: boolean,
  ) {}

  /** What `forSpec` would ask the model, until it has. */
  get openRequest(): (CallRequest & { algorithm?: string }) | undefined {
    return this.fixed || !isCollective(this.spec.kind) ? undefined : this.requestOf(this.spec.counts);
  }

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

  /** For the overflow of an object call, whose spec has the bytes to each rank and from each. */
  forOverflow(): RoundPlans {
    const { send, recv, perRound } = this.spec;
    const { job, topology, outrunsMachine } = this.comm;
    // Ranks have different counts here, and so may differ in whether they pace. Their chunks must not.
    const { chunkBytes } = loweringStyleFor(job.network, { outrunsMachine });
    const counts = [...send.counts, ...recv.counts];
    const costs = costsOfSend(job.network, topology, largest(counts));
    return this.roundPlans('', counts, evenly(counts, perRound), costs, (share) => {
      const bytes = share as number[];
      return directPlan(bytes.slice(0, topology.length), bytes.slice(topology.length), chunkBytes);
    });
  }

  /** Gathers `counts` doubles from each rank. */
  exchangeOf(counts: number): RoundPool {
    const { rank, topology, job } = this.comm;
    const problem: Problem = {
      collective: 'allGather',
      topology,
      counts,
      elementBytes: elementBytesOf('fp64'),
      root: 0,
    };
    const build = (): Plan => lower(stepsOf(job.catalog.get('bruck'), problem, rank), problem, rank, UNPACED_STYLE);
    return getOrInsert(this.exchanges, counts, () => new RoundPool(build(), 'control'));
  }

  private plansOfSpec(): RoundPlans {
    const { kind, counts, root: peer, perRound, dtype } = this.spec;
    const { rank, members, job } = this.comm;
    const division = evenly(counts, perRound);
    const oneRound = evenly(0, perRound);
    if (kind === 'barrier') return this.roundPlans('', 0, oneRound, undefined, () => barrierPlan(rank, members.length));
    if (isControlCall(kind))
      return this.roundPlans('', 0, oneRound, undefined, () => this.exchangeOf(counts as number).plan);
    if (kind === 'scan') return this.plansOfScan(division);
    if (!isPointToPoint(kind)) return this.plansOfCollective(counts, division);
    const costs = costsOfSend(job.network, this.comm.topology, (counts as number) * elementBytesOf(dtype));
    return this.roundPlans('', counts, division, costs, (count, { chunkBytes }) =>
      pointToPointPlan(kind, peer, (count as number) * elementBytesOf(dtype), chunkBytes),
    );
  }

  private plansOfScan(division: Division): RoundPlans {
    const { counts, dtype, isExclusive = false } = this.spec;
    const { rank, topology, job } = this.comm;
    const elementBytes = elementBytesOf(dtype);
    const costs = costsOfSend(job.network, topology, (counts as number) * elementBytes);
    const plan = this.isStrict ? foldedScanPlan : scanPlan;
    return this.roundPlans('', counts, division, costs, (count, { chunkBytes }) =>
      plan({ rank, size: topology.length, isExclusive }, (count as number) * elementBytes, chunkBytes),
    );
  }

  private requestOf(counts: Problem['counts']): CallRequest & { algorithm?: string } {
    const { kind, root, dtype, op, algorithm, fused } = this.spec;
    const { topology } = this.comm;
    if (this.request?.problem.counts === counts) return this.request;
    const problem = { collective: kind as Collective, topology, counts, elementBytes: elementBytesOf(dtype), root };
    return (this.request = { problem, dtype, op, algorithm, isBundle: fused !== undefined });
  }

  private plansOfCollective(counts: Problem['counts'], division: Division): RoundPlans {
    const { spec } = this;
    const { model } = this.comm;
    const { plans, perRound } = model.resolveCallInto(this.requestOf(counts), (call) => ({
      perRound: call.perRound,
      plans: model.catalog.usesPlugin(call.algorithm.name)
        ? this.provedPlans(call, division)
        : this.trustedPlans(call, division),
    }));
    // A bundle's rounds end at its cuts. Any other call must run in the rounds that are proved and predicted.
    if (spec.fused === undefined && spec.perRound !== perRound)
      throw new Error(
        `the host has rounds of ${spec.perRound} elements for ${spec.kind}, and the model of ${perRound}`,
      );
    return plans;
  }

  /** A built-in algorithm was proved before it was released, so only this rank's steps are needed. */
  private trustedPlans({ algorithm, problem, costs }: ResolvedCall, division: Division): RoundPlans {
    return this.roundPlans(algorithm.name, problem.counts, division, costs, (counts, style) => {
      const round = { ...problem, counts };
      return this.lower(stepsOf(algorithm, round, this.comm.rank), round, style);
    });
  }

  /** A plug-in may be wrong at any size that `init` did not try. So all rounds are proved now, and those very ones run. */
  private provedPlans({ algorithm, problem, costs }: ResolvedCall, division: Division): RoundPlans {
    const hashes: string[] = [];
    const plans = this.roundPlans(algorithm.name, problem.counts, division, costs, (counts, style) => {
      const schedule = scheduleOf(algorithm, { ...problem, counts });
      prove(schedule);
      hashes.push(hashOf(schedule));
      return this.lower(schedule.steps[this.comm.rank], schedule.problem, style);
    });
    for (const round of range(division.count)) plans.roundAt(round);
    plans.digest = fingerprint(hashes);
    return plans;
  }

  private lower(steps: Step[], problem: Problem, style: LoweringStyle): Plan {
    // An allToAllV and a bundle begin with an exchange, in which every rank hears from every other.
    const haveCompared = problem.collective === 'allToAllV' || this.spec.fused !== undefined;
    return lower(steps, problem, this.comm.rank, style, haveCompared);
  }

  private roundPlans(
    algorithm: string,
    counts: Problem['counts'],
    division: Division,
    costs: CallCosts | undefined,
    build: (counts: Problem['counts'], style: LoweringStyle) => Plan,
  ): RoundPlans {
    const { job, outrunsMachine } = this.comm;
    const skipsPacing = costs !== undefined && this.comm.skipsPacing(costs.network, !isPointToPoint(this.spec.kind));
    const paced = job.network.paced && !skipsPacing;
    const style = loweringStyleFor({ paced }, { isOneMachine: job.isOneMachine, outrunsMachine });
    const traffic = !costs ? 'control' : paced ? 'paced' : 'unpaced';
    return new RoundPlans(algorithm, counts, division, costs, skipsPacing, (share, round) => {
      const plan = build(share, style);
      return new RoundPool(this.averages ? this.averaged(plan, division, round) : plan, traffic);
    });
  }

  /** A sum of fp16 overflows where its mean would not, so its terms are divided first, as NCCL's are. */
  private averaged(sums: Plan, division: Division, round: number): Plan {
    const { kind, dtype, isExclusive } = this.spec;
    const { rank, members } = this.comm;
    const terms = kind === 'scan' ? rank + (isExclusive ? 0 : 1) : members.length;
    const scale = dtype === 'fp16' ? scaleForMeanOf(members.length) : 1;
    return averaged(sums, blocksOf(this.spec, division, round), terms, scale);
  }
}
