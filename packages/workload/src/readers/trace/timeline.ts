// Takes the old network's time out of a trace. What is left between the waits for calls is compute. Where a trace shows
// only when kernels ran, and not what waited for what, that is inferred.
import { clamp, firstIndex } from '@hccl/base';
import { roundedUs } from '../../program.js';
import type { Interval, RankTrace, TracedCall } from './rank-trace.js';

/** A kernel that starts this soon after another's end is taken to have waited for it. */
const HANDOVER_US = 50;

/** One point at which the compute meets a call. */
export interface Milestone {
  kind: 'launch' | 'wait';
  call: TracedCall;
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
  call: TracedCall,
  readyAt: number,
  { computes }: RankTrace,
  busyUntil: number[],
): number | undefined {
  const next = firstIndex(computes, ({ start }) => start >= call.end);
  const idleSince = busyUntil[next - 1] ?? -Infinity;
  if (idleSince <= call.start) return Math.max(idleSince, readyAt);
  if (idleSince >= call.end) return undefined;
  if (next === computes.length) return idleSince;
  // A kernel that the host had only just launched was not held up by the call, however soon after it that starts.
  const wasLaunched = (computes[next].launchedAt ?? -Infinity) < call.end - HANDOVER_US;
  return wasLaunched && computes[next].start - call.end <= HANDOVER_US ? idleSince : undefined;
}

const launchOf = ({ launch, start }: Interval): number => launch ?? start;

/** For each kernel, the latest end up to and with it. */
function latestEnds(kernels: Interval[]): number[] {
  let latest = -Infinity;
  return kernels.map(({ end }) => (latest = Math.max(latest, end)));
}

export function milestonesOf(trace: RankTrace): { milestones: Milestone[]; lastComputeUs: number } {
  const { computes, calls } = trace;
  const busyUntil = latestEnds(computes);
  const byLaunch = computes.toSorted((a, b) => launchOf(a) - launchOf(b));
  const doneByLaunch = latestEnds(byLaunch);
  const origin = Math.min(computes[0]?.start ?? Infinity, calls[0].start);
  const lastOnStream = new Map<string, { end: number; readyAt: number }>();
  const moments = calls.flatMap((call): Moment[] => {
    const before = lastOnStream.get(call.stream);
    // A call that queued behind another was ready when the compute that was launched before it was done.
    const inputsAt = doneByLaunch[firstIndex(byLaunch, (each) => launchOf(each) > launchOf(call)) - 1] ?? origin;
    const wasQueued = before !== undefined && call.start - before.end <= HANDOVER_US;
    const readyAt = call.waits?.readyAt ?? (wasQueued ? clamp(inputsAt, before.readyAt, call.start) : call.start);
    lastOnStream.set(call.stream, { end: call.end, readyAt });
    const waitStart = call.waits ? call.waits.awaitedAt : waitStartOf(call, readyAt, trace, busyUntil);
    const launch: Moment = { kind: 'launch', call, at: readyAt, until: readyAt };
    return waitStart === undefined
      ? [launch]
      : [launch, { kind: 'wait', call, at: Math.max(waitStart, readyAt), until: call.end }];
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
