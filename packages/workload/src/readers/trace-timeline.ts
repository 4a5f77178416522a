// Takes the old network's time out of a trace. A trace shows when kernels ran and not what waited for what, so that is
// inferred: what is left between the waits is compute.
import { clamp, firstIndex } from '@hccl/base';
import { roundedUs } from '../program.js';
import type { Kernel, NcclKernel, Trace } from './trace-file.js';

/** A kernel that starts this soon after another's end is taken to have waited for it. */
const HANDOVER_US = 50;

/** One point at which the compute meets a call. */
export interface Milestone {
  kind: 'launch' | 'wait';
  call: NcclKernel;
  /** How long the rank computed since the milestone before. */
  computeUs: number;
}

interface Moment extends Omit<Milestone, 'computeUs'> {
  /** The rank computed until `at`, and went on from `until`. */
  at: number;
  until: number;
}

/** When the compute began to wait for a call; undefined if it went on beside the call and past its end. */
function waitStartOf(
  call: NcclKernel,
  readyAt: number,
  { computes, launchTimes }: Trace,
  busyUntil: number[],
): number | undefined {
  const next = firstIndex(computes, ({ start }) => start >= call.end);
  const idleSince = busyUntil[next - 1] ?? -Infinity;
  if (idleSince <= call.start) return Math.max(idleSince, readyAt);
  if (idleSince >= call.end) return undefined;
  if (next === computes.length) return idleSince;
  // A kernel that the host had only just launched was not held up by the call, however soon after it that starts.
  const wasLaunched = (launchTimes.get(computes[next].launch) ?? -Infinity) < call.end - HANDOVER_US;
  return wasLaunched && computes[next].start - call.end <= HANDOVER_US ? idleSince : undefined;
}

/** For each kernel, the latest end up to and with it. */
function latestEnds(kernels: Kernel[]): number[] {
  let latest = -Infinity;
  return kernels.map(({ end }) => (latest = Math.max(latest, end)));
}

export function milestonesOf(trace: Trace): { milestones: Milestone[]; lastComputeUs: number } {
  const { computes, calls } = trace;
  const busyUntil = latestEnds(computes);
  const byLaunch = computes.toSorted((a, b) => a.launch - b.launch);
  const doneByLaunch = latestEnds(byLaunch);
  const origin = Math.min(computes[0]?.start ?? Infinity, calls[0].start);
  const lastOnStream = new Map<string, { end: number; readyAt: number }>();
  const moments = calls.flatMap((call): Moment[] => {
    const before = lastOnStream.get(call.stream);
    // A call that queued behind another was ready when the compute that was launched before it was done.
    const inputsAt = doneByLaunch[firstIndex(byLaunch, ({ launch }) => launch > call.launch) - 1] ?? origin;
    const wasQueued = before !== undefined && call.start - before.end <= HANDOVER_US;
    const readyAt = wasQueued ? clamp(inputsAt, before.readyAt, call.start) : call.start;
    lastOnStream.set(call.stream, { end: call.end, readyAt });
    const waitStart = waitStartOf(call, readyAt, trace, busyUntil);
    const launch: Moment = { kind: 'launch', call, at: readyAt, until: readyAt };
    return waitStart === undefined ? [launch] : [launch, { kind: 'wait', call, at: waitStart, until: call.end }];
  });
  let time = origin;
  const milestones = moments
    .sort((a, b) => a.at - b.at)
    .map(({ kind, call, at, until }) => {
      const computeUs = roundedUs(Math.max(0, at - time));
      time = Math.max(time, until);
      return { kind, call, computeUs };
    });
  return { milestones, lastComputeUs: roundedUs(Math.max(0, (busyUntil.at(-1) ?? time) - time)) };
}
