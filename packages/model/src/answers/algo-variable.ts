// The best value of HCCL_ALGO or NCCL_ALGO for a workload. It has one part for each operator, which then holds for every
// call of that operator, so what it gains on large calls is set against what it loses on small ones.
import { getOrInsert, groupBy, sum } from '@hccl/base';
import { algoLines, algoVariableOf, type ClusterModel, QUICK_BUDGET } from '@hccl/planner';
import { dataOfOp, labelOf, type Workload } from '@hccl/workload';
import { bytesOfCall, CallTable } from '../simulation/call-table.js';
import { SimulatedStep } from '../simulation/step.js';
import { heaviestOf, type Kind, kindsOf, modelDuring, totalMsOf } from './kinds.js';

/** Only one of the two is for the fabric's library. */
export interface VariableAdvice {
  /** Null if no value gains. */
  hcclAlgo: string | null;
  /** How much shorter the step is with it than under the library's own rule. */
  hcclAlgoSavesUs: number;
  ncclAlgo: string | null;
  ncclAlgoSavesUs: number;
}

const NO_ADVICE: VariableAdvice = { hcclAlgo: null, hcclAlgoSavesUs: 0, ncclAlgo: null, ncclAlgoSavesUs: 0 };

/** A value must save this share of the step, and each of its parts half as much of the time of all calls. */
const MIN_SAVED_SHARE = 0.01;

/** What each line that the library would heed saves on some kinds, which differ little in size. The heaviest stands for all. */
function savingsOn(kinds: Kind[], step: SimulatedStep): { line: string; us: number }[] {
  const kind = heaviestOf(kinds);
  const { problem, algorithm } = kind.call.shape.call;
  const { network, catalog, sizes } = step.table.setting.model;
  const lines = algoLines(problem, dataOfOp(kind.op), network, sizes);
  if (lines.length === 0) return [];
  const model = modelDuring(kind, step);
  const [libraryUs, ...times] = [algorithm, ...lines.map((each) => catalog.get(each.algorithm))].map(
    (each) => model.predictor.predict(model.callBy(each, problem), QUICK_BUDGET).predictedUs,
  );
  const count = totalMsOf(kinds) / kind.call.shape.aloneMs;
  return lines.map(({ line }, i) => ({ line, us: count * (libraryUs - times[i]) }));
}

const sizeClassOf = ({ op, call }: Kind): string =>
  JSON.stringify([labelOf(op), op.collective, dataOfOp(op), Math.ceil(Math.log2(bytesOfCall(op, call)))]);

/** By the calls' own times, which say nothing of overlap. Empty if nothing gains. */
function promisingLine(step: SimulatedStep): string {
  const kinds = kindsOf(step);
  const leastUs = (MIN_SAVED_SHARE / 2) * 1000 * totalMsOf(kinds);
  const open = kinds.filter(({ op }) => op.algorithm === undefined);
  const savings = groupBy(open, sizeClassOf).flatMap((alike) => savingsOn(alike, step));
  const worthwhile = groupBy(savings, ({ line }) => line)
    .map((all) => ({ line: all[0].line, us: sum(all.map(({ us }) => us)) }))
    .filter(({ us }) => us > leastUs)
    .sort((a, b) => b.us - a.us);
  return groupBy(worthwhile, ({ line }) => /^\w+/.exec(line)![0])
    .map(([best]) => best.line)
    .join('/');
}

function adviceOn(step: SimulatedStep): VariableAdvice {
  const { source, workload, setting } = step.table;
  const under = (algorithm: string): SimulatedStep =>
    algorithm === setting.algorithm
      ? step
      : new SimulatedStep(new CallTable(source, workload, { ...setting, algorithm }), step.method);
  const usual = under('library');
  const line = promisingLine(usual);
  const savedMs = line ? usual.ms - under(line).ms : 0;
  if (savedMs <= MIN_SAVED_SHARE * usual.ms) return NO_ADVICE;
  return algoVariableOf(setting.model.network) === 'NCCL_ALGO'
    ? { ...NO_ADVICE, ncclAlgo: line, ncclAlgoSavesUs: 1000 * savedMs }
    : { ...NO_ADVICE, hcclAlgo: line, hcclAlgoSavesUs: 1000 * savedMs };
}

/** The advice is the same whatever algorithm a step was asked for, and takes up to two more simulations. */
const given = new WeakMap<ClusterModel, Map<Workload, VariableAdvice>>();

export function variableAdviceFor(step: SimulatedStep): VariableAdvice {
  const { workload, setting } = step.table;
  if (!given.has(setting.model)) given.set(setting.model, new Map());
  return getOrInsert(given.get(setting.model)!, workload, () => adviceOn(step));
}
