// One result of `hccl replay`, as `--json` has it: a workload on one fabric, with one algorithm.
import { printable } from '@hccl/base';
import type { TimedRuns } from '@hccl/bench';
import type { StepResult } from '@hccl/model';

/** The fields of a timing are there after `--live`. */
export type ReplayResult = StepResult & Partial<TimedRuns>;

const NAMING_FIELDS = ['workload', 'fabric', 'algorithm'] as const;

/** Each result by what tells it from the others. */
export function namesOfResults(results: ReplayResult[]): string[] {
  const differing = NAMING_FIELDS.filter((field) => results.some((result) => result[field] !== results[0][field]));
  return results.map((result) =>
    printable((differing.length > 0 ? differing : NAMING_FIELDS).map((field) => result[field]).join(', ')),
  );
}

/** Of those that are as fast, the first. */
export const fastestOf = (results: ReplayResult[]): ReplayResult =>
  results.reduce((best, each) => (Math.fround(each.predictedUs) < Math.fround(best.predictedUs) ? each : best));
