// Refuses a workload whose parts do not fit together. Ops may wait only for earlier ones, and all ranks take them in one
// order, so a workload that passes cannot deadlock.
import type { Source } from '@hccl/files';
import { formatBytes, plural, show, sum } from '@hccl/base';
import { maxRanksPredicted } from '@hccl/planner';
import {
  isCompute,
  isSend,
  matrixOf,
  MAX_CALL_BYTES,
  MAX_COMPUTE_US,
  MAX_OPS,
  MAX_PARTS,
  participantsIn,
  type CollectiveOp,
  type ComputeOp,
  type Workload,
  type WorkloadOp,
} from './workload.js';

const SIZE_KEYS = ['bytes', 'matrix', 'blocks'] as const;
const UNEVEN_SIZE_KEYS: Partial<Record<CollectiveOp['collective'], string>> = {
  allToAllV: 'matrix',
  allGatherV: 'blocks',
  reduceScatterV: 'blocks',
  gatherV: 'blocks',
  scatterV: 'blocks',
};

// Each of these gives what is wrong, if anything is.

function faultInRanks(ranks: readonly number[], size: number): string | undefined {
  const seen = new Set<number>();
  for (const rank of ranks) {
    if (rank >= size) return `names rank ${rank}, but the last rank is ${size - 1}`;
    if (seen.has(rank)) return `names rank ${rank} twice`;
    seen.add(rank);
  }
  return undefined;
}

function faultInCompute({ computeUs, ranks, group }: ComputeOp, size: number): string | undefined {
  if (ranks && group !== undefined) return 'has both group and ranks';
  const needed = ranks?.length ?? size;
  if (typeof computeUs !== 'number' && computeUs.length !== needed)
    return `has ${plural(computeUs.length, 'time')} in computeUs, but needs one number, or one for each of ${plural(needed, 'rank')}`;
  return ranks && faultInRanks(ranks, size);
}

function faultInSizes(op: CollectiveOp): string | undefined {
  const { collective } = op;
  const allowed = collective === 'barrier' ? [] : ['bytes', UNEVEN_SIZE_KEYS[collective] ?? []].flat();
  const given = SIZE_KEYS.filter((key) => op[key] !== undefined);
  const stray = given.find((key) => !allowed.includes(key));
  if (stray) return `has ${stray}, which ${collective} does not take`;
  if (given.length > 1) return `has both ${given.join(' and ')}`;
  return given.length === 0 && allowed.length > 0 ? `has no size: give it ${allowed.join(' or ')}` : undefined;
}

function faultInCollective(op: CollectiveOp, workload: Workload, sizes: number[]): string | undefined {
  const { collective, blocks, root = 0 } = op;
  const matrix = matrixOf(workload, op);
  if (op.matrix !== undefined && !matrix) return `names the matrix ${show(op.matrix)}, which is not in matrices`;
  for (const size of sizes) {
    const members = `${op.group === undefined ? 'the world' : `a list of ${show(op.group)}`} has ${plural(size, 'rank')}`;
    if (root >= size) return `has the root ${root}, which is a position in each list, but ${members}`;
    if (blocks && blocks.length !== size) return `has ${plural(blocks.length, 'block')}, but ${members}`;
    if (matrix && [matrix, ...matrix].some(({ length }) => length !== size))
      return `needs a matrix of ${size} by ${size}, as ${members}`;
    if (collective !== 'barrier' && size > maxRanksPredicted(collective))
      return `is past the limit of ${maxRanksPredicted(collective)} ranks for ${collective}: ${members}`;
  }
  return faultInSizes(op);
}

function faultInOp(op: WorkloadOp, workload: Workload): string | undefined {
  const { ranks, groups } = workload;
  if (isSend(op))
    return op.send
      .map((pair) => faultInRanks(pair, ranks))
      .find(Boolean)
      ?.replace('twice', 'twice in one pair');
  if (op.group !== undefined && !groups.has(op.group))
    return `names the group ${show(op.group)}, but the groups are ${show([...groups.keys()])}`;
  if (isCompute(op)) return faultInCompute(op, ranks);
  const sizes = op.group === undefined ? [ranks] : groups.get(op.group)!.map(({ length }) => length);
  return faultInCollective(op, workload, [...new Set(sizes)]);
}

/** A workload that was worked out, and not read from our own form, has passed no schema. */
function faultInNumbers(op: WorkloadOp): string | undefined {
  const outside = (numbers: readonly number[], max: number): number | undefined =>
    numbers.find((number) => !(number >= 0 && number <= max));
  if (isCompute(op)) {
    const time = outside([op.computeUs].flat(), MAX_COMPUTE_US);
    return time === undefined ? undefined : `computes for ${time} us, and the limit is ${MAX_COMPUTE_US}`;
  }
  const rows = isSend(op) ? [] : [op.blocks ?? [], ...(Array.isArray(op.matrix) ? op.matrix : [])];
  const bytes = outside([op.bytes ?? 0, ...rows.flat()], MAX_CALL_BYTES);
  return bytes === undefined
    ? undefined
    : `has a size of ${bytes} bytes, and not one from 0 to ${formatBytes(MAX_CALL_BYTES)}`;
}

function faultInOrder(
  { id, after = [] }: WorkloadOp,
  earlier: Map<string, number>,
  ops: WorkloadOp[],
): string | undefined {
  if (id !== undefined && earlier.has(id)) return `has the id ${show(id)}, as ops[${earlier.get(id)}] has`;
  const unknown = after.find((each) => !earlier.has(each));
  if (unknown === undefined) return undefined;
  const later = ops.findIndex((op) => op.id === unknown);
  if (later < 0) return `is after ${show(unknown)}, which is the id of no op`;
  return `is after ${show(unknown)}, which is ops[${later}]. An op can wait only for earlier ones, or the workload could deadlock`;
}

export function checkWorkload(source: Source, workload: Workload): Workload {
  const { ranks, groups, ops } = workload;
  if (ops.length > MAX_OPS) throw source.refuse(`it has ${ops.length} ops, and the limit is ${MAX_OPS}`);
  for (const [name, lists] of groups) {
    const fault = faultInRanks(lists.flat(), ranks);
    if (fault) throw source.refuse(`the group ${show(name)} ${fault}`);
  }
  const ids = new Map<string, number>();
  ops.forEach((op, index) => {
    const fault = faultInOp(op, workload) ?? faultInNumbers(op) ?? faultInOrder(op, ids, ops);
    if (fault) throw source.refuse(`ops[${index}] ${fault}`);
    if (op.id !== undefined) ids.set(op.id, index);
  });
  const participantsOf = participantsIn(workload);
  const parts = sum(ops.map((op) => participantsOf(op).length));
  if (parts > MAX_PARTS) throw source.refuse(`its ranks run ${parts} ops in all, and the limit is ${MAX_PARTS}`);
  return workload;
}
