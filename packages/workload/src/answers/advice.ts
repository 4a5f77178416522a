// The best algorithm for each kind of call. All lists of an op run at once, so each is judged with the others on its links.
import { getOrInsert, groupBy, sum } from '@hccl/base';
import type { Crowding, Resource } from '@hccl/fabric';
import { Advisor, FP32_SUM, type SizePlan } from '@hccl/planner';
import type { PlacedCall, ReplaySetting } from '../simulation/call-shapes.js';
import { bytesOfCall, type CallTable, type OpCalls } from '../simulation/call-table.js';
import { crowdingOf, settleShares, type LinkUser } from '../simulation/sharing.js';
import { labelOf, type CollectiveOp } from '../workload.js';

export interface TimedAlgorithm {
  algorithm: string;
  predictedUs: number;
}

/** For the calls of one collective in one group, at the size that takes most of their time. */
export interface CallAdvice {
  group: string;
  collective: string;
  ranks: number;
  bytes: number;
  /** How many ops there are of that size. */
  count: number;
  ran: TimedAlgorithm;
  best: TimedAlgorithm;
  /** As in a plan. */
  library: SizePlan['library'];
  hcclAlgo: SizePlan['hcclAlgo'];
  evidence: SizePlan['evidence'];
  basis: string;
  /** This kind's part in the time that all kinds take, each by itself. */
  share: number;
}

const MAX_KINDS = 12;
/** An algorithm must take less than this share of another's time to be called better. */
const BETTER_SHARE = 0.995;

const slowestOf = ({ calls }: OpCalls): PlacedCall =>
  calls.reduce((slowest, call) => (call.shape.aloneMs() > slowest.shape.aloneMs() ? call : slowest));

const weightOf = (kind: OpCalls): number => kind.count * slowestOf(kind).shape.aloneMs();

/** What one of an op's calls finds of the others. */
function crowdingAmong(calls: PlacedCall[], subject: PlacedCall): Crowding {
  const sharers = calls.map((call) => ({ call, boundMs: call.shape.aloneMs() }));
  const users = new Map<Resource, LinkUser[]>();
  for (const sharer of sharers)
    for (const load of sharer.call.loads) getOrInsert(users, load.resource, () => []).push({ sharer, load });
  const usersOf = (resource: Resource): LinkUser[] => users.get(resource)!;
  settleShares(sharers, usersOf);
  return crowdingOf(sharers[calls.indexOf(subject)], usersOf).crowding;
}

function adviceOn(kind: OpCalls, share: number, { network, catalog, sizes }: ReplaySetting): CallAdvice {
  const call = slowestOf(kind);
  const { algorithm, problem } = call.shape.collective!;
  const advisor = new Advisor(
    catalog,
    problem.topology,
    network.crowded(crowdingAmong(kind.calls, call)),
    sizes,
    FP32_SUM,
  );
  const plan = advisor.plan(problem, [algorithm.name, 'auto']);
  const timed = (each: TimedAlgorithm): TimedAlgorithm => ({
    algorithm: each.algorithm,
    predictedUs: each.predictedUs,
  });
  const ran = plan.candidates.find(({ requested }) => requested === algorithm.name)!;
  const rivals: TimedAlgorithm[] = [plan.candidates, plan.library ?? [], plan.hcclAlgo ?? []].flat();
  const best = rivals.reduce((best, each) => (each.predictedUs < BETTER_SHARE * best.predictedUs ? each : best), ran);
  const { library, hcclAlgo, evidence, basis } = plan;
  return {
    group: labelOf(kind.op),
    collective: problem.collective.toLowerCase(),
    ranks: call.ranks.length,
    bytes: Math.round(bytesOfCall(kind.op, call)),
    count: kind.count,
    ran: timed(ran),
    best: timed(best),
    library,
    hcclAlgo,
    evidence,
    basis,
    share,
  };
}

/** The kinds that take longest come first. */
export function adviceFor({ distinct, setting }: CallTable): CallAdvice[] {
  const timed = distinct.filter((kind) => slowestOf(kind).shape.collective && weightOf(kind) > 0);
  const totalMs = sum(timed.map(weightOf));
  return groupBy(timed, ({ op }) => JSON.stringify([labelOf(op), (op as CollectiveOp).collective]))
    .map((sizes) => ({ heaviest: sizes.sort((a, b) => weightOf(b) - weightOf(a))[0], ms: sum(sizes.map(weightOf)) }))
    .sort((a, b) => b.ms - a.ms)
    .slice(0, MAX_KINDS)
    .map(({ heaviest, ms }) => adviceOn(heaviest, ms / totalMs, setting));
}

/** One value for the whole job. It has a part for each operator, so the group that gains most by one decides it. */
export function hcclAlgoFor(advice: CallAdvice[]): string | null {
  const gainUs = ({ library, hcclAlgo, count }: CallAdvice): number =>
    count * (library!.predictedUs - hcclAlgo!.predictedUs);
  const gaining = advice.filter(
    ({ library, hcclAlgo }) => hcclAlgo && hcclAlgo.predictedUs < BETTER_SHARE * library!.predictedUs,
  );
  const lines = gaining.sort((a, b) => gainUs(b) - gainUs(a)).map(({ hcclAlgo }) => hcclAlgo!.line);
  return (
    groupBy(lines, (line) => line.split('=')[0])
      .map(([first]) => first)
      .join('/') || null
  );
}
