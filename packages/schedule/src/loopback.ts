// What a schedule costs when nothing paces it. Sockets on one machine cost processor time, not link time.
import { largest, range, sum } from '@hccl/cluster';
import type { Problem } from './collectives.js';
import { countOf } from './slices.js';
import type { Schedule, Step } from './team.js';

const HOP_MS = 0.005;
/** A system call at one end. */
const MESSAGE_MS = 0.008;
const SLICE_MS = 0.001;
const BYTE_MS = 1.5e-7;
const REDUCE_BYTE_MS = 0.5e-7;
/** The choice must be the same on every rank, so it cannot ask the machine. */
const ASSUMED_CORES = 2;

export function loopbackMs(schedules: Schedule[], { topology, elementBytes }: Problem): number {
  const cost = (step: Step | undefined): number =>
    sum(
      (step?.transfers ?? []).map(({ action, slices }) => {
        const perByte = BYTE_MS + (action === 'reduce' ? REDUCE_BYTE_MS : 0);
        return MESSAGE_MS + slices.length * SLICE_MS + countOf(slices) * elementBytes * perByte;
      }),
    );
  const steps = range(largest(schedules.map((schedule) => schedule.length)));
  const costs = schedules.map((schedule) => steps.map((step) => cost(schedule[step])));
  const path = sum(steps.map((step) => HOP_MS + largest(costs.map((each) => each[step]))));
  const shared = ((sum(costs.map(sum)) / schedules.length) * topology.length) / ASSUMED_CORES;
  return Math.max(path, shared) + 0.1 * Math.min(path, shared);
}
