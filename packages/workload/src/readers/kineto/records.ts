// Matches NCCL's kernels with the calls that they ran. PyTorch copies the record of a call to the kernels that are launched
// inside it. A call may have several kernels. A batch, as of `batch_isend_irecv`, has one kernel for all its calls, which is
// launched after their records have ended, and so gets nothing.
import { getOrInsert, groupBy } from '@hccl/base';
import { groupNameOf, kindOf } from './call.js';
import type { Args, CallKernel, CallRecord, KinetoFile } from './file.js';

/** The kernels of one call or batch, in the order of their launches, and what is known of each of its calls. */
export interface Launched {
  kernels: CallKernel[];
  calls: Args[];
}

const EXTERNAL_ID = 'External id';

/** A call on one rank launches no kernel. */
const isOfKernel = ({ args }: CallRecord): boolean => kindOf(args) !== undefined && args['Group size'] !== 1;

/** The last records, as far back as they are of one group, and are all sends and receives or all the same collective. */
function batchIn(records: CallRecord[]): CallRecord[] {
  const keyOf = ({ args }: CallRecord): string => `${groupNameOf(args)} ${kindOf(args)!.replace('recv', 'send')}`;
  return records.slice(records.findLastIndex((record) => keyOf(record) !== keyOf(records.at(-1)!)) + 1);
}

/** Gives the records of a kernel. It must be asked for all kernels, in the order of their launches. */
function recordFinderOf({ records: all, launches }: KinetoFile): (kernel: CallKernel) => CallRecord[] {
  const records = all.filter(isOfKernel).sort((a, b) => a.start - b.start);
  const byId = new Map(records.map((record) => [record.args[EXTERNAL_ID], record]));
  const threadOf = (record: CallRecord): unknown => (launches.size > 0 ? record.thread : undefined);
  /** By thread, the records that are still to come, latest first. */
  const coming = new Map(groupBy(records, threadOf).map((own) => [threadOf(own[0]), own.reverse()]));
  return ({ launch, start, args: { [EXTERNAL_ID]: id } }) => {
    const { at = launches.size > 0 ? -Infinity : start, thread, isGraph } = launches.get(launch) ?? {};
    const own = coming.get(thread) ?? [];
    const since: CallRecord[] = [];
    while (own.length > 0 && own.at(-1)!.start <= at) since.push(own.pop()!);
    // Some versions write the correlation id in place of the record's.
    const around = (id && id !== launch ? byId.get(id) : undefined) ?? since.findLast(({ end }) => end >= at);
    return around ? [around] : isGraph ? [] : batchIn(since);
  };
}

export function launchedOf(file: KinetoFile): Launched[] {
  const recordsOf = recordFinderOf(file);
  const byCall = new Map<unknown, Launched>();
  for (const kernel of file.calls.toSorted((a, b) => a.launch - b.launch)) {
    const records = recordsOf(kernel);
    const isBare = kindOf(kernel.args) === undefined;
    // In some versions only the record has the peer of a send.
    if (records.length > 0) kernel.args.Rank ??= records.at(-1)!.args.Rank;
    const calls = isBare ? records.map(({ args }) => args) : [kernel.args];
    const key = calls[0]?.[EXTERNAL_ID] || kernel;
    getOrInsert(byCall, key, () => ({ kernels: [], calls })).kernels.push(kernel);
  }
  return [...byCall.values()];
}
