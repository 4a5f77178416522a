// Runs the rounds of a call that sums, and then divides for a mean. A sum of fp16 overflows where its mean would not, so
// such a round runs on a copy of its input that has been divided first, as NCCL's does.
import { elementBytesOf, runningTotals, sum } from '@hccl/base';
import { scaleForMeanOf } from '@hccl/device';
import { NOBODY } from '@hccl/link';
import { type RoundPlans, shareOf } from './round-plans.js';
import { type RoundEnd, RoundRunner } from './round-runner.js';

export class AveragingRunner extends RoundRunner {
  /** The divided copy, while a round reads it. */
  private scaled: { address: number; bytes: number } | undefined = undefined;

  override runData(plans: RoundPlans, round: number, regions: number[], startAt: number, onEnd: RoundEnd): void {
    const { spec, comm, reducer } = this.prepared;
    const { send, recv, kind, dtype, isExclusive } = spec;
    const bytesOf = (count: number): number => shareOf(count, plans.division, round) * elementBytesOf(dtype);
    const terms = kind === 'scan' ? comm.rank + (isExclusive ? 0 : 1) : comm.members.length;
    const scale = dtype === 'fp16' ? scaleForMeanOf(comm.members.length) : 1;
    if (scale !== 1) this.scaleInputs(regions, send.counts.map(bytesOf), scale);
    super.runData(plans, round, regions, startAt, (time) => {
      this.releaseScaled();
      const outputs = regions.slice(1 + send.counts.length);
      if (this.refusedBy === NOBODY)
        recv.counts.forEach((count, i) => reducer.divide(outputs[i], bytesOf(count), terms / scale));
      onEnd(time);
    });
  }

  override cancel(done: () => void): void {
    super.cancel(() => {
      this.releaseScaled();
      done();
    });
  }

  /** Puts the copy in the place of each block of the send buffer in `regions`. Throws if there is no memory. */
  private scaleInputs(regions: number[], blockBytes: readonly number[], divisor: number): void {
    const { context, reducer } = this.prepared;
    const bytes = sum(blockBytes);
    const address = context.memory.allocate(bytes);
    this.scaled = { address, bytes };
    runningTotals(blockBytes).forEach((end, block) => {
      const start = address + end - blockBytes[block];
      context.memory.copy(start, regions[1 + block], blockBytes[block]);
      regions[1 + block] = start;
    });
    reducer.divide(address, bytes, divisor);
  }

  private releaseScaled(): void {
    if (this.scaled) this.prepared.context.memory.free(this.scaled.address, this.scaled.bytes);
    this.scaled = undefined;
  }
}
