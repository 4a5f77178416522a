// The best value of HCCL_ALGO for a workload. It has one part for each operator, which then holds for every call of that
// operator, so what it gains on large calls is set against what it loses on small ones.
import { groupBy, sum } from '@hccl/base';
import { FP32_SUM, hcclAlgoLines, libraryChoice } from '@hccl/planner';
import type { ReplaySetting } from '../simulation/call-shapes.js';
import { bytesOfCall, type CallTable, type OpCalls } from '../simulation/call-table.js';
import { type CollectiveOp, labelOf } from '../workload.js';
import { collectiveKinds, crowdingAmong, heaviestOf, slowestOf, weightOf } from './kinds.js';

export interface HcclAlgoAdvice {
  /** Null if no value gains. */
  hcclAlgo: string | null;
  /** How much less time a rank spends in its calls than under the library's own rule. */
  hcclAlgoSavesUs: number;
}

/** A part must save this share of the time of all calls to be worth setting. */
const MIN_SAVED_SHARE = 0.005;
/** Tasks that one prediction may take. */
const PREDICTION_WORK = 40_000;

/** What each line that HCCL would heed saves on some kinds, which differ little in size. The heaviest stands for all. */
function savingsOn(kinds: OpCalls[], { model }: ReplaySetting): { line: string; us: number }[] {
  const { network, catalog, sizes } = model;
  const kind = heaviestOf(kinds);
  const call = slowestOf(kind);
  const { problem } = call.shape.collective!;
  const lines = hcclAlgoLines(problem, FP32_SUM, network, sizes);
  if (lines.length === 0) return [];
  const { predictor } = model.on(problem.topology).crowded(crowdingAmong(kind.calls, call));
  const timeOf = (name: string): number => predictor.predict(catalog.get(name), problem, PREDICTION_WORK).predictedUs;
  const libraryUs = timeOf(libraryChoice(problem, FP32_SUM, network, sizes)!.algorithm);
  const count = sum(kinds.map(weightOf)) / call.shape.aloneMs();
  return lines.map(({ line, algorithm }) => ({ line, us: count * (libraryUs - timeOf(algorithm)) }));
}

function sizeClassOf(kind: OpCalls): string {
  const { op } = kind;
  const doublings = Math.ceil(Math.log2(bytesOfCall(op, slowestOf(kind))));
  return JSON.stringify([labelOf(op), (op as CollectiveOp).collective, doublings]);
}

export function hcclAlgoFor(table: CallTable): HcclAlgoAdvice {
  const kinds = collectiveKinds(table);
  const leastUs = MIN_SAVED_SHARE * 1000 * sum(kinds.map(weightOf));
  const savings = groupBy(kinds, sizeClassOf).flatMap((alike) => savingsOn(alike, table.setting));
  const worthwhile = groupBy(savings, ({ line }) => line)
    .map((all) => ({ line: all[0].line, us: sum(all.map(({ us }) => us)) }))
    .filter(({ us }) => us > leastUs)
    .sort((a, b) => b.us - a.us);
  const parts = groupBy(worthwhile, ({ line }) => line.split('=')[0]).map(([best]) => best);
  return { hcclAlgo: parts.map(({ line }) => line).join('/') || null, hcclAlgoSavesUs: sum(parts.map(({ us }) => us)) };
}
