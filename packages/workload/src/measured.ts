// A workload's measured times hold only for the work that was traced.
import { createHash } from 'node:crypto';
import type { Workload } from './workload.js';

/** The keys that say what work there is, and in what order. As a list for `JSON.stringify`, they also fix their own order. */
const WORK_KEYS = 'repeat ops computeUs hostUs ranks collective group bytes matrix blocks send stream id after'.split(
  ' ',
);

/** Tells whether a file was edited since it was written. */
export const digestOfWork = ({ groups, matrices, entries }: Workload): string =>
  createHash('sha256')
    .update(JSON.stringify([[...groups.values()], [...matrices.values()], entries], WORK_KEYS))
    .digest('base64url')
    .slice(0, 16);

export function withoutMeasured(workload: Workload): Workload {
  if (!workload.measured) return workload;
  const said = 'The work is no longer what was traced, so the measured times are not shown.';
  return { ...workload, measured: undefined, assumptions: [...workload.assumptions, said] };
}
