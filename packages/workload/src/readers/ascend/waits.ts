// Finds where the compute waited for each call. The tasks that record events and wait for them have no event ids, so
// they are paired by their times.
import { firstIndex, groupBy } from '@hccl/base';
import type { Waits } from '../trace/rank-trace.js';
import { latestEnds } from '../trace/timeline.js';
import type { ProfiledCall, Task } from './device-work.js';
import type { Profile } from './profile.js';

/** A wait that a call held up ends a few microseconds after it. Times are rounded, so it may seem to end just before. */
const [EARLIEST_RELEASE_US, LATEST_RELEASE_US] = [-1, 20];
/** A shorter wait was not held up. */
const MIN_HELD_US = 1;

const wasHeld = ({ start, end }: Task): boolean => end - start > MIN_HELD_US;

/** Without those that follow a record on another of the compute's streams, which are taken to be for that. */
function waitsForCalls(waits: Task[], records: Task[]): Task[] {
  const byLaunch = [...waits, ...records].sort((a, b) => a.launch! - b.launch! || a.start - b.start);
  const isWait = new Set(waits);
  const forRecord = new Set(
    byLaunch.filter((task, i) => i > 0 && !isWait.has(byLaunch[i - 1]) && byLaunch[i - 1].stream !== task.stream),
  );
  return waits.filter((wait) => !forRecord.has(wait));
}

/**
 * A wait that was not held up still matters on a slower fabric. It is taken to be for the oldest call that had ended
 * unawaited, on the stream where such a call ended last.
 */
function pairFreeWaits(waits: Task[], byEnd: ProfiledCall[], awaited: Map<ProfiledCall, number>): void {
  const open = new Map<string | undefined, ProfiledCall[]>();
  let next = 0;
  for (const wait of waits) {
    for (; byEnd[next]?.end <= wait.start; next++) {
      const call = byEnd[next];
      const earlier = open.get(call.stream) ?? [];
      open.delete(call.stream);
      // Whatever waited for a call has waited for those before it on its stream.
      if (awaited.has(call)) continue;
      earlier.push(call);
      open.set(call.stream, earlier);
    }
    const call = [...open.values()].findLast(({ length }) => length > 0)?.shift();
    if (call) awaited.set(call, wait.start);
  }
}

/** A call is left out if nothing shows a wait for it, as when only the host waited. */
export function waitsOf({ kernels, calls, waits, records }: Profile): Map<ProfiledCall, Waits> {
  const computeStreams = new Set(groupBy(kernels, ({ stream }) => stream).map(([{ stream }]) => stream));
  const isOfCompute = ({ stream }: Pick<ProfiledCall, 'stream'>): boolean => computeStreams.has(stream!);
  const ownWaits = waits.filter(isOfCompute);
  const byEnd = calls.toSorted((a, b) => a.end - b.end);
  const busyUntil = latestEnds(kernels);
  const awaited = new Map<ProfiledCall, number>();
  const stall = (call: ProfiledCall, from: number): void => {
    // The device stalls only once its other streams have nothing left to run. If they go on, the next kernel waited.
    const idleSince = busyUntil[firstIndex(kernels, ({ start }) => start >= call.end) - 1] ?? from;
    awaited.set(call, Math.min(awaited.get(call) ?? Infinity, Math.max(from, Math.min(idleSince, call.end))));
  };
  for (const call of calls.filter(isOfCompute)) stall(call, call.start);
  for (const wait of ownWaits.filter(wasHeld)) {
    const call = byEnd[firstIndex(byEnd, ({ end }) => wait.end - end < EARLIEST_RELEASE_US) - 1];
    if (call && wait.end - call.end <= LATEST_RELEASE_US) stall(call, wait.start);
  }
  const free = waitsForCalls(ownWaits, records.filter(isOfCompute)).filter((wait) => !wasHeld(wait));
  pairFreeWaits(free, byEnd, awaited);
  return new Map([...awaited].map(([call, awaitedAt]) => [call, { awaitedAt }]));
}
