// Some calls cannot be planned from their spec alone. In an allToAllV each rank knows only its own counts, and in a
// bundle only its own cuts. So the ranks first tell each other, in a round of control traffic that takes no emulated time.
import { hash52 } from '@hccl/base';
import type { CallRecord } from '../comms/call-record.js';
import { disagreement } from '../membership/disagreement.js';
import type { FatalError } from '../membership/fault.js';
import type { Bundle } from './bundle.js';
import { pairCounts } from './pair-counts.js';
import type { PreparedSpec } from './prepared-spec.js';
import type { RoundPlans } from './round-plans.js';
import type { RoundRunner } from './round-runner.js';
import { RowExchange } from './row-exchange.js';

export interface NegotiationHandler {
  onAgreed(plans: RoundPlans, startAt: number): void;
  /** Takes what planning or a round has thrown. */
  onError(error: unknown): void;
}

export class Negotiation {
  private exchange: RowExchange | undefined;

  constructor(
    private readonly prepared: PreparedSpec,
    private readonly record: CallRecord,
    private readonly runner: RoundRunner,
    private readonly handler: NegotiationHandler,
  ) {}

  agreeOnCounts(startAt: number): void {
    const { spec, comm, plans, comparesSchedules } = this.prepared;
    this.gather([...spec.send.counts, ...spec.recv.counts], startAt, (rows, time) => {
      const counts = pairCounts(rows, comm.members, this.record.title);
      if (Array.isArray(counts)) this.adopt(() => plans.forCounts(counts), time, comparesSchedules);
      else this.raise(counts);
    });
  }

  agreeOnCuts(bundle: Bundle, startAt: number): void {
    const { plans, comparesSchedules } = this.prepared;
    this.gather(bundle.cutBits, startAt, (rows, time) => {
      const ends = bundle.cutAt(rows);
      // The schedule of an uncut bundle is in its signature already.
      this.adopt(() => plans.forEnds(ends), time, comparesSchedules && ends.length > 1);
    });
  }

  release(): void {
    this.exchange?.release();
    this.exchange = undefined;
  }

  private adopt(findPlans: () => RoundPlans, time: number, comparesSchedules: boolean): void {
    const { plans: cache, comm, context } = this.prepared;
    const builtBefore = cache.built;
    const plans = findPlans();
    plans.planOf(0);
    // Planning is not emulated time, so restart the clock.
    const hadToPlan = cache.built > builtBefore;
    const startAt = hadToPlan ? context.loop.clock.now() : time;
    if (!comparesSchedules) return this.handler.onAgreed(plans, startAt);
    this.gather([hash52(plans.description)], startAt, (rows, agreedAt) => {
      const signatures = new Map(rows.map(([digest], rank) => [comm.members[rank], { schedule: digest.toString(16) }]));
      const error = disagreement(this.record.title, signatures);
      if (error) this.raise(error);
      else this.handler.onAgreed(plans, agreedAt);
    });
  }

  /** Gives `next` every rank's row, and the time at which the last of them was ready. */
  private gather(row: number[], startAt: number, next: (rows: Float64Array[], time: number) => void): void {
    const { context, comm, plans } = this.prepared;
    const onGathered = (): void => {
      const { rows, lastReadyAt } = this.exchange!.read();
      this.release();
      // A rank on another machine has another clock, but cannot have been ready later than now.
      const time = Math.max(startAt, Math.min(lastReadyAt, context.loop.clock.now()));
      this.guard(() => next(rows, time));
    };
    this.guard(() => {
      const exchange = new RowExchange(context.memory, comm, row, startAt);
      this.exchange = exchange;
      this.runner.run(plans.exchangePlan(exchange.width), exchange.regions, startAt, undefined, 0, onGathered);
    });
  }

  private guard(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.handler.onError(error);
    }
  }

  private raise(error: FatalError): void {
    const { comm, epoch } = this.record.channel;
    this.runner.raise({ ...error, comm, within: [epoch], excludes: [], gone: null });
  }
}
