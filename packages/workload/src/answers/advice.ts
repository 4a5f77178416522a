// The best algorithm for each kind of call. All lists of an op run at once, so each is judged with the others on its links.
import { groupBy, sum } from '@hccl/base';
import { Advisor, FP32_SUM, type SizePlan } from '@hccl/planner';
import type { ReplaySetting } from '../simulation/call-shapes.js';
import { bytesOfCall, type CallTable, type OpCalls } from '../simulation/call-table.js';
import { type CollectiveOp, labelOf } from '../workload.js';
import { collectiveKinds, crowdingAmong, heaviestOf, slowestOf, weightOf } from './kinds.js';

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
  /** Whether the ops leave their algorithm to `--algo`. */
  isOpen: boolean;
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

function adviceOn(kind: OpCalls, share: number, { model }: ReplaySetting): CallAdvice {
  const call = slowestOf(kind);
  const { algorithm, problem } = call.shape.collective!;
  const crowded = model.on(problem.topology).crowded(crowdingAmong(kind.calls, call));
  const plan = new Advisor(crowded, FP32_SUM).plan(problem, [algorithm, 'auto']);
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
    isOpen: (kind.op as CollectiveOp).algorithm === undefined,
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
export function adviceFor(table: CallTable): CallAdvice[] {
  const timed = collectiveKinds(table);
  const totalMs = sum(timed.map(weightOf));
  return groupBy(timed, ({ op }) => JSON.stringify([labelOf(op), (op as CollectiveOp).collective]))
    .map((sizes) => ({ heaviest: heaviestOf(sizes), ms: sum(sizes.map(weightOf)) }))
    .sort((a, b) => b.ms - a.ms)
    .slice(0, MAX_KINDS)
    .map(({ heaviest, ms }) => adviceOn(heaviest, ms / totalMs, table.setting));
}
