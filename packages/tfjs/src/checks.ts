// Checks that the helpers share.
import { badArgument, hash32, rule } from '@hccl/base';
import { type Communicator, isCommunicator } from '@hccl/runtime';

export const COMMUNICATOR = rule<Communicator>('a communicator, as `await init()` gives', isCommunicator);

/**
 * Tensors travel end to end, so ranks whose lists differ could mix them up unnoticed. This throws on all ranks, unless
 * all have the same `layout`.
 */
export function checkSameLayout(comm: Communicator, layout: unknown, problem: string): void {
  const digest = hash32(JSON.stringify(layout));
  // The largest complement is that of the smallest digest.
  const extremes = Int32Array.of(digest, ~digest);
  void comm.allReduce(extremes, { op: 'max' });
  comm.stream.synchronizeSync();
  if (extremes[0] !== ~extremes[1]) throw badArgument(problem);
}
