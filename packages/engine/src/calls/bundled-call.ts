// One call that stands for several small ones of a group. Its ranks first agree on where to cut it into rounds, and each
// round then waits for the calls that its parts depend on.
import type { ErrorRecord } from '@hccl/base';
import { type Aftermath, type CallArguments, NEEDS_STAGING } from '@hccl/device';
import type { Bundle } from './bundle.js';
import { NegotiatedCall } from './negotiated-call.js';
import type { PreparedSpec } from './prepared-spec.js';

export class BundledCall extends NegotiatedCall {
  constructor(
    id: number,
    prepared: PreparedSpec,
    args: CallArguments,
    private readonly bundle: Bundle,
  ) {
    super(id, prepared, args);
  }

  protected override begin(): void {
    const { plans, comparesSchedules } = this.prepared;
    this.gather(this.bundle.cutBits, this.readyAt, (rows, time) => {
      const ends = this.bundle.cutAt(rows);
      // The schedule of an uncut bundle is in its signature already.
      this.adopt(plans.forEnds(ends), time, comparesSchedules && ends.length > 1);
    });
  }

  override aftermath(): Aftermath {
    return { ...super.aftermath(), partsDone: this.bundle.partsDone };
  }

  protected override prepareRound(startAt: number): void {
    const { bundle, round } = this;
    // To a census, a rank that waits for what its next parts need has not made the call yet.
    this.record.hasStarted = false;
    const proceed = (time: number): void => {
      if (this.flags & NEEDS_STAGING) this.askToStage(bundle.partsDoneAfter(round), time);
      else this.runRound(time);
    };
    bundle.whenReady(round, startAt, proceed, (error) => this.giveUpBehind(error));
  }

  protected override runRound(readyAt: number): void {
    this.bundle.pack(this.round);
    super.runRound(readyAt);
  }

  protected override afterRound(time: number): void {
    this.bundle.unpack(this.round, time);
    super.afterRound(time);
  }

  protected override end(time: number): void {
    this.bundle.dropParts();
    super.end(time);
  }

  protected override fail(error: ErrorRecord): void {
    this.bundle.fail(error);
    super.fail(error);
  }
}
