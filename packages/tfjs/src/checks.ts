// Checks that the helpers share.
import { HcclError, hash32, type ReduceOp, rule, type TypedArray } from '@hccl/base';
import { type Communicator, isCommunicator } from '@hccl/runtime';

export const COMMUNICATOR = rule<Communicator>('a communicator, as `await init()` gives', isCommunicator);

export const SHUFFLE_ADVICE = 'Shuffle after shard, or before it with one seed on all ranks';

const UNEQUAL_STEPS = 'The ranks may have made different numbers of steps. `shard` gives them equal shares of the data';

/** A mismatch of our calls means nothing to someone who has only called `fit`. */
export function explained(error: unknown): unknown {
  if (!(error instanceof HcclError) || error.diagnostic !== 'EI0005') return error;
  return new HcclError(error.code, `${UNEQUAL_STEPS}.\n${error.message}`, error);
}

/** It blocks, and explains a mismatch. */
export function allReduceSync(comm: Communicator, data: TypedArray, op: ReduceOp): void {
  try {
    void comm.allReduce(data, { op });
    comm.stream.synchronizeSync();
  } catch (error) {
    throw explained(error);
  }
}

/** For each of the facts, whether all ranks have the same. It blocks. */
export function agreeOn(comm: Communicator, facts: unknown[]): boolean[] {
  const digests = facts.map((fact) => hash32(JSON.stringify(fact)));
  // The largest complement is that of the smallest digest.
  const extremes = Int32Array.from(digests.flatMap((digest) => [digest, ~digest]));
  allReduceSync(comm, extremes, 'max');
  return facts.map((_, i) => extremes[2 * i] === ~extremes[2 * i + 1]);
}
