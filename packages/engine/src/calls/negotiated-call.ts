// Some calls cannot be planned from their spec alone. In an allToAllV each rank knows only its own counts, and in a
// bundle only its own cuts. So the ranks first tell each other, in a round of control traffic that takes no emulated time.
import { type ErrorRecord, hash52, ignore } from '@hccl/base';
import { NOBODY } from '@hccl/link';
import { disagreement } from '../membership/disagreement.js';
import type { FatalError } from '../membership/fault.js';
import type { RoundPlans } from './round-plans.js';
import { RowExchange } from './row-exchange.js';
import { StagedCall } from './staged-call.js';

export abstract class NegotiatedCall extends StagedCall {
  private exchange: RowExchange | undefined = undefined;
  private onGathered: () => void = ignore;

  override onRoundEnded(time: number): void {
    if (!this.exchange) return super.onRoundEnded(time);
    this.leaveRound();
    this.onGathered();
  }

  /** Gives `next` every rank's row, and the time at which the last of them was ready. */
  protected gather(row: number[], startAt: number, next: (rows: Float64Array[], time: number) => void): void {
    const { context, comm, plans } = this.prepared;
    this.onGathered = (): void => {
      const { rows, lastReadyAt } = this.exchange!.read();
      this.releaseExchange();
      // A rank on another machine has another clock, but cannot have been ready later than now.
      const time = Math.max(startAt, Math.min(lastReadyAt, context.loop.clock.now()));
      this.guard(() => next(rows, time));
    };
    this.guard(() => {
      const exchange = new RowExchange(context.memory, comm, row, startAt);
      this.exchange = exchange;
      this.run(plans.exchangeOf(exchange.width), exchange.regions, startAt);
    });
  }

  /** Runs the plans that follow from what was gathered. */
  protected adopt(plans: RoundPlans, startAt: number, comparesSchedules: boolean): void {
    const { comm } = this.prepared;
    this.plans = plans;
    if (!comparesSchedules) return this.onAgreed(startAt);
    this.gather([hash52(plans.description)], startAt, (rows, agreedAt) => {
      const signatures = new Map(rows.map(([digest], rank) => [comm.members[rank], { schedule: digest.toString(16) }]));
      const error = disagreement(this.title, signatures);
      if (error) this.onDisagreed(error);
      else this.onAgreed(agreedAt);
    });
  }

  protected onDisagreed(error: FatalError): void {
    const { comm, epoch } = this.record.channel;
    this.prepared.context.raiseSoon({ ...error, comm, within: [epoch], excludes: [], gone: null });
  }

  protected override fail(error: ErrorRecord): void {
    this.releaseExchange();
    super.fail(error);
  }

  private onAgreed(startAt: number): void {
    if (this.refusedBy === NOBODY) this.prepareRound(startAt);
    else this.failRefused();
  }

  private releaseExchange(): void {
    this.exchange?.release();
    this.exchange = undefined;
  }

  private guard(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.onError(error);
    }
  }
}
