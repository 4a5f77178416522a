// The calls that an op stands for: one for each of its lists, or for each of its pairs. The simulations and the real
// ranks all take them from here.
import type { Topology } from '@hccl/cluster';
import { problemOfBytes } from '@hccl/planner';
import type { Collective, Problem } from '@hccl/schedule';
import { isSend, matrixOf, type CollectiveOp, type SendOp, type Workload } from './workload.js';

/** The types that calls are made with. Sizes that a workload gives block by block are kept to the byte. */
const EVEN_TYPE = { dtype: 'fp32', elementBytes: 4 } as const;
const UNEVEN_TYPE = { dtype: 'int8', elementBytes: 1 } as const;

export const dtypeFor = ({ elementBytes }: Problem): 'fp32' | 'int8' =>
  (elementBytes === EVEN_TYPE.elementBytes ? EVEN_TYPE : UNEVEN_TYPE).dtype;

/** The problem of an op that is no barrier, on one of its lists. */
export function problemOfOp(workload: Workload, op: CollectiveOp, topology: Topology): Problem {
  const { bytes, blocks, root = 0 } = op;
  const collective = op.collective as Collective;
  const counts = blocks ?? matrixOf(workload, op)?.flat();
  if (counts) return { collective, topology, counts, elementBytes: UNEVEN_TYPE.elementBytes, root };
  const problem = problemOfBytes(collective, topology, bytes!, EVEN_TYPE.elementBytes, root);
  // Sizes are rounded down to whole blocks, which must not make a small call free.
  return bytes! > 0 && problem.counts === 0 ? { ...problem, counts: 1 } : problem;
}

/** Equal for ops that make the same calls. */
export function callKeyOf(op: CollectiveOp | SendOp): string {
  if (isSend(op)) return JSON.stringify([op.send, op.bytes]);
  return JSON.stringify([op.collective, op.group, op.bytes, op.matrix, op.blocks, op.root, op.algorithm]);
}
