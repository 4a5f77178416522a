// Lists of ops in which a part is written once and run many times.
import { getOrInsert, sum } from '@hccl/base';
import type { Entry, Repeat, WorkloadOp } from './workload-schema.js';
import type { Workload } from './workload.js';

/** A period is sought only up to this many occurrences of its first item, which bounds the cost of the search. */
const MAX_OCCURRENCES = 64;

export const isRepeat = (entry: Entry): entry is Repeat => 'repeat' in entry;

export const repeated = (repeat: number, ops: Entry[]): Entry[] =>
  repeat > 1 ? [{ repeat, ops }] : repeat === 1 ? ops : [];

export const countOps = (entries: Entry[]): number =>
  sum(entries.map((entry) => (isRepeat(entry) ? entry.repeat * countOps(entry.ops) : 1)));

/** Each op where it is written, with that place, such as `ops[2].ops[0]`. */
export const writtenOps = (entries: Entry[], path: string = 'ops'): { op: WorkloadOp; place: string }[] =>
  entries.flatMap((op, i) => (isRepeat(op) ? writtenOps(op.ops, `${path}[${i}].ops`) : { op, place: `${path}[${i}]` }));

export const distinctOps = ({ entries }: Workload): WorkloadOp[] => [
  ...new Set(writtenOps(entries).map(({ op }) => op)),
];

/** For messages about an op. */
export const placeOfOp = ({ entries }: Workload, op: WorkloadOp): string =>
  writtenOps(entries).find((each) => each.op === op)!.place;

export function expand(entries: Entry[]): WorkloadOp[] {
  const ops = new Array<WorkloadOp>(countOps(entries));
  let end = 0;
  const add = (entry: Entry): void => {
    if (!isRepeat(entry)) return void (ops[end++] = entry);
    let from = end;
    entry.ops.forEach(add);
    for (let left = (entry.repeat - 1) * (end - from); left > 0; left--) ops[end++] = ops[from++];
  };
  entries.forEach(add);
  return ops;
}

/** Calls `change` once for each distinct op, so what was shared still is. */
export function mapOps(entries: Entry[], change: (op: WorkloadOp) => WorkloadOp): Entry[] {
  const changed = new Map<Entry, Entry>();
  const map = (entry: Entry): Entry =>
    getOrInsert(changed, entry, () => (isRepeat(entry) ? { ...entry, ops: entry.ops.map(map) } : change(entry)));
  return entries.map(map);
}

/** Joins lists of entries. Where a run of the very same lists comes several times in a row, it becomes a repeat. */
export function joinWithRepeats(lists: Entry[][]): Entry[] {
  const nextOf = new Int32Array(lists.length);
  const seenAt = new Map<Entry[], number>();
  for (let at = lists.length - 1; at >= 0; seenAt.set(lists[at], at--)) nextOf[at] = seenAt.get(lists[at]) ?? -1;
  const joined: Entry[][] = [];
  /** By period, the first list that differs from the one a period later, so that no run is compared twice. */
  const alikeUntil = new Map<number, number>();
  for (let at = 0; at < lists.length;) {
    let best = { period: 1, times: 1 };
    for (let next = nextOf[at], tries = 0; next >= 0 && tries < MAX_OCCURRENCES; next = nextOf[next], tries++) {
      const period = next - at;
      let end = Math.max(at, alikeUntil.get(period) ?? 0);
      while (lists[end + period] === lists[end]) end++;
      alikeUntil.set(period, end);
      const times = 1 + Math.floor((end - at) / period);
      if ((times - 1) * period > (best.times - 1) * best.period) best = { period, times };
    }
    const { period, times } = best;
    joined.push(repeated(times, period > 1 ? joinWithRepeats(lists.slice(at, at + period)) : lists[at]));
    at += period * times;
  }
  return joined.flat();
}
