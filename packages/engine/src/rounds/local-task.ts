// The tasks of a round that need no peer.
import type { Place, Task } from '@hccl/schedule';
import type { RoundState, RoundTask } from './round-state.js';

export class LocalTask implements RoundTask {
  constructor(
    private readonly round: RoundState,
    private readonly task: Task,
  ) {}

  begin(): void {
    const { kind, from, to } = this.task;
    // In place, a copy from the send buffer to the receive buffer has nothing to do.
    if (kind === 'join' || (kind === 'copy' && this.addressOf(to) === this.addressOf(from))) this.finish();
    // It is put off until the sends that are ready have been written, since peers wait for those.
    else this.round.setup.loop.defer(this.compute);
  }

  private readonly compute = (): void => {
    const { owner, setup, isCancelled } = this.round;
    const { from, to, bytes, sources, divisor } = this.task;
    if (isCancelled) return;
    const target = this.addressOf(to);
    if (to.region > owner.lastRegionWritten) owner.lastRegionWritten = to.region;
    if (sources) setup.reducer.fold(target, sources.map(this.addressOf, this), bytes);
    else if (target !== this.addressOf(from)) setup.memory.copy(target, this.addressOf(from), bytes);
    if (divisor !== undefined) setup.reducer.divide(target, bytes, divisor);
    this.finish();
  };

  private addressOf({ region, offset }: Place): number {
    return this.round.regions[region] + offset;
  }

  private finish(): void {
    const { run } = this.round;
    run.finish(this.task.index, run.readyAt(this.task.index));
  }
}
