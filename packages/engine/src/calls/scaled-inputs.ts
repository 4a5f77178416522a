// A sum of fp16 overflows where its mean would not. So an algorithm that sums in 16 bits runs on a copy of its input
// that has been divided first, as NCCL's does.
import { runningTotals, sum } from '@hccl/base';
import type { Reducer } from '@hccl/device';
import type { ThreadMemory } from '../loop/thread-memory.js';

/** The copy for one round. */
export class ScaledInputs {
  private readonly address: number;
  private readonly bytes: number;

  /** Puts the copy in the place of each block of the send buffer in `regions`. It throws if there is no memory. */
  constructor(
    private readonly memory: ThreadMemory,
    reducer: Reducer,
    regions: number[],
    blockBytes: readonly number[],
    divisor: number,
  ) {
    this.bytes = sum(blockBytes);
    this.address = memory.allocate(this.bytes);
    runningTotals(blockBytes).forEach((end, block) => {
      const start = this.address + end - blockBytes[block];
      memory.copy(start, regions[1 + block], blockBytes[block]);
      regions[1 + block] = start;
    });
    reducer.divide(this.address, this.bytes, divisor);
  }

  release(): void {
    this.memory.free(this.address, this.bytes);
  }
}
