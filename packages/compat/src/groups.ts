// HCCL's Python functions for named groups.
import { badArgument, runningTotals, show, sum } from '@hccl/base';
import { adapterOf } from '@hccl/runtime';
import { type Count, countOf, countsOf } from './arguments.js';
import { createSubComm } from './communicators.js';
import { destroy, named, WORLD_NAME } from './registry.js';

const MAX_SEGMENTS = 8;

export const get_rank_size = (group: string = WORLD_NAME): number => named('get_rank_size', group).size;
export const get_rank_id = (group: string = WORLD_NAME): number => named('get_rank_id', group).rank;
export const get_local_rank_size = (group: string = WORLD_NAME): number =>
  named('get_local_rank_size', group).localSize;
export const get_local_rank_id = (group: string = WORLD_NAME): number => named('get_local_rank_id', group).localRank;

/** Called by the members. `HcclCommGetHandleWithName(group)` then gives its communicator. */
export async function create_group(group: string, rank_num: Count, rank_ids: ArrayLike<Count>): Promise<void> {
  const what = 'create_group';
  if (group === WORLD_NAME) throw badArgument(`${what}: ${WORLD_NAME} is the world's own name`);
  const ranks = countsOf(what, 'rank_ids', rank_ids, countOf(what, 'rank_num', rank_num));
  if (ranks.length !== rank_ids.length)
    throw badArgument(`${what}: rank_num is ${rank_num}, but rank_ids lists ${rank_ids.length}`);
  await createSubComm(what, named(what, WORLD_NAME), group, `group ${group}`, ranks, {});
}

export async function destroy_group(group: string): Promise<void> {
  if (group === WORLD_NAME) throw badArgument('destroy_group: the world group goes with HcclCommDestroy');
  await destroy(named('destroy_group', group));
}

export function get_world_rank_from_group_rank(group: string, group_rank_id: Count): number {
  const what = 'get_world_rank_from_group_rank';
  const rank = named(what, group).worldRanks[countOf(what, 'group_rank_id', group_rank_id)];
  if (rank === undefined) throw badArgument(`${what}: ${show(group)} has no rank ${group_rank_id}`);
  return rank;
}

export function get_group_rank_from_world_rank(world_rank_id: Count, group: string): number {
  const what = 'get_group_rank_from_world_rank';
  const rank = named(what, group).worldRanks.indexOf(countOf(what, 'world_rank_id', world_rank_id));
  if (rank < 0) throw badArgument(`${what}: world rank ${world_rank_id} is not in ${show(group)}`);
  return rank;
}

function checkSegments(
  what: string,
  list: readonly number[],
  valid: (value: number, i: number) => boolean,
  expected: string,
): void {
  if (Array.isArray(list) && list.length > 0 && list.length <= MAX_SEGMENTS && list.every(valid)) return;
  throw badArgument(`${what}: the list is ${show(list)}, but must be 1 to ${MAX_SEGMENTS} ${expected}`);
}

/** Between `HcclGroupStart` and `HcclGroupEnd`, all-reduces are fused only up to each of these indexes. */
export function set_split_strategy_by_idx(idxList: readonly number[], group: string = WORLD_NAME): void {
  const what = 'set_split_strategy_by_idx';
  checkSegments(
    what,
    idxList,
    (index, i) => Number.isInteger(index) && index > (idxList[i - 1] ?? -1),
    'rising indexes',
  );
  const ends = [...idxList];
  adapterOf(named(what, group)).setSplitStrategy(() => ends);
}

/** The same, with each segment given as a percentage of the bytes. */
export function set_split_strategy_by_size(dataSizeList: readonly number[], group: string = WORLD_NAME): void {
  const what = 'set_split_strategy_by_size';
  checkSegments(
    what,
    dataSizeList,
    (share) => share >= 0 && Math.abs(sum(dataSizeList) - 100) < 1e-6,
    'percentages that add up to 100',
  );
  const marks = runningTotals(dataSizeList).map((percent) => percent / 100);
  adapterOf(named(what, group)).setSplitStrategy((bytes) => {
    const reached = runningTotals(bytes);
    const total = sum(bytes);
    return marks.map((mark) => reached.findIndex((soFar) => soFar >= mark * total));
  });
}
