// The calls that an op stands for: one for each of its lists, or for each of its pairs. The simulations and the real
// ranks all take them from here.
import { type DType, elementBytesOf, type ReduceOp } from '@hccl/base';
import type { Topology } from '@hccl/cluster';
import { problemOfBytes } from '@hccl/planner';
import type { Collective, Problem } from '@hccl/schedule';
import type { CollectiveOp, SendOp } from './workload-schema.js';
import { isSend, matrixOf, type Workload } from './workload.js';

/** The type and the reduction of an op's calls. Blocks and matrices that name neither are kept to the byte. */
export function dataOfOp({ dtype, op = 'sum', blocks, matrix }: CollectiveOp): { dtype: DType; op: ReduceOp } {
  return { dtype: dtype ?? ((blocks ?? matrix) && op === 'sum' ? 'int8' : 'fp32'), op };
}

/** The problem of an op that is no barrier, on one of its lists. */
export function problemOfOp(workload: Workload, op: CollectiveOp, topology: Topology): Problem {
  const { bytes, blocks, root = 0 } = op;
  const collective = op.collective as Collective;
  const elementBytes = elementBytesOf(dataOfOp(op).dtype);
  const counts = (blocks ?? matrixOf(workload, op)?.flat())?.map((size) => Math.ceil(size / elementBytes));
  if (counts) return { collective, topology, counts, elementBytes, root };
  const problem = problemOfBytes(collective, topology, bytes!, elementBytes, root);
  // Sizes are rounded down to whole blocks, which must not make a small call free.
  return bytes! > 0 && problem.counts === 0 ? { ...problem, counts: 1 } : problem;
}

/** Equal for ops that make the same calls. */
export function callKeyOf(op: CollectiveOp | SendOp): string {
  if (isSend(op)) return JSON.stringify([op.send, op.bytes]);
  return JSON.stringify([op.collective, op.group, op.bytes, op.matrix, op.blocks, op.root, op.algorithm, dataOfOp(op)]);
}
