// The best algorithm for each kind of call. Each is judged with the calls that the step has beside it on its links.
import { groupBy } from '@hccl/base';
import { Advisor, BUDGET, type SizePlan } from '@hccl/planner';
import { dataOfOp, labelOf } from '@hccl/workload';
import { bytesOfCall } from '../simulation/call-table.js';
import type { SimulatedStep } from '../simulation/step.js';
import { heaviestOf, type Kind, kindsOf, modelDuring, totalMsOf } from './kinds.js';

export interface TimedAlgorithm {
  algorithm: string;
  predictedUs: number;
}

/** For the calls of one collective in one group, at the size that takes most of their time. */
export interface CallAdvice extends Pick<SizePlan, 'library' | 'hcclAlgo' | 'closeRacePercent' | 'evidence' | 'basis'> {
  group: string;
  collective: string;
  ranks: number;
  bytes: number;
  /** How many of that size a rank makes. */
  count: number;
  /** Whether the ops leave their algorithm to `--algo`. */
  isOpen: boolean;
  ran: TimedAlgorithm;
  best: TimedAlgorithm;
  /** This kind's part in the time that all kinds take, each by itself. */
  share: number;
}

const MAX_KINDS = 12;
/** An algorithm must take less than this share of another's time to be called better. */
const BETTER_SHARE = 0.995;

function adviceOn(kind: Kind, share: number, step: SimulatedStep): CallAdvice {
  const { call } = kind;
  const { algorithm, problem } = call.shape.call;
  const [model, data] = [modelDuring(kind, step), dataOfOp(kind.op)];
  const full = new Advisor(model, data).plan(problem, [algorithm, 'auto'], BUDGET);
  // Where no name can change what runs, the library's algorithms are no rivals.
  const isFixed = model.isStrict(problem.collective, { ...data, algorithm });
  const plan = isFixed ? { ...full, library: null, hcclAlgo: null, ncclAlgo: null } : full;
  const timed = ({ algorithm, predictedUs }: TimedAlgorithm): TimedAlgorithm => ({ algorithm, predictedUs });
  const ran = plan.candidates.find(({ requested }) => requested === algorithm.name)!;
  const rivals: TimedAlgorithm[] = [plan.candidates, plan.library ?? [], plan.hcclAlgo ?? plan.ncclAlgo ?? []].flat();
  const best = rivals.reduce((best, each) => (each.predictedUs < BETTER_SHARE * best.predictedUs ? each : best), ran);
  const { library, hcclAlgo, closeRacePercent, evidence, basis } = plan;
  return {
    group: labelOf(kind.op),
    collective: problem.collective.toLowerCase(),
    ranks: problem.topology.length,
    bytes: Math.round(bytesOfCall(kind.op, call)),
    count: kind.count,
    isOpen: kind.op.algorithm === undefined,
    ran: timed(ran),
    best: timed(best),
    library,
    hcclAlgo,
    closeRacePercent,
    evidence,
    basis,
    share,
  };
}

/** The kinds that take longest come first. */
export function adviceFor(step: SimulatedStep): CallAdvice[] {
  const kinds = kindsOf(step);
  return groupBy(kinds, ({ op }) => JSON.stringify([labelOf(op), op.collective]))
    .sort((a, b) => totalMsOf(b) - totalMsOf(a))
    .slice(0, MAX_KINDS)
    .map((sizes) => adviceOn(heaviestOf(sizes), totalMsOf(sizes) / totalMsOf(kinds), step));
}
