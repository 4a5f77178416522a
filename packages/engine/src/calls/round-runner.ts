// Runs the rounds of one call, one at a time, keeps the call's record up to date, and reports what goes wrong in them.
import { DOUBLE_ZERO, ignore } from '@hccl/base';
import { NOBODY } from '@hccl/link';
import type { RoundTerms } from '@hccl/planner';
import type { Plan } from '@hccl/schedule';
import type { CallRecord } from '../comms/call-record.js';
import { wireSeqOf } from '../comms/channel.js';
import { remoteFault } from '../membership/fault.js';
import type { RoundOwner } from '../rounds/round-state.js';
import type { Round } from '../rounds/round.js';
import type { PreparedSpec } from './prepared-spec.js';
import type { RoundPlans } from './round-plans.js';

/** `time` is when the round should have ended, if it was paced, and else the clock's. */
export type RoundEnd = (time: number) => void;

export class RoundRunner implements RoundOwner {
  /** By how much the latest chunk of any round missed its deadline. */
  lateMs = DOUBLE_ZERO;
  refusedBy = NOBODY;
  lastRegionWritten = 0;
  private round: Round | undefined = undefined;
  private onEnd: RoundEnd = ignore;

  constructor(
    /** The overflow of an object call has a spec of its own. */
    public prepared: PreparedSpec,
    private readonly record: CallRecord,
    private readonly opId: number,
  ) {}

  /** Throws if there is no memory for the round. `onEnd` may be called before this returns. */
  runData(plans: RoundPlans, round: number, regions: number[], startAt: number, onEnd: RoundEnd): void {
    const terms = plans.termsOf(round);
    const dilation = terms && !plans.skipsPacing ? this.prepared.comm.dilation : 0;
    this.run(plans.planOf(round), regions, startAt, terms, dilation, onEnd);
  }

  /** As `runData`, for the ranks' own traffic, which is neither paced nor counted. */
  runControl(plan: Plan, regions: number[], startAt: number, onEnd: RoundEnd): void {
    this.run(plan, regions, startAt, undefined, 0, onEnd);
  }

  /** Stops the round in flight, if any, and calls back once nothing can touch the call's memory. */
  cancel(done: () => void): void {
    if (this.round) this.leaveRound().cancel(done);
    else done();
  }

  onRoundEnded(time: number): void {
    this.prepared.pool.giveBack(this.leaveRound());
    this.onEnd(time);
  }

  onMismatch(): void {
    this.prepared.context.census.begin(this.record, 'mismatch');
  }

  onBadFrame(worldRank: number, problem: string): void {
    const { title, channel } = this.record;
    const message = `rank ${worldRank} sent a bad frame in ${title}: ${problem}`;
    this.prepared.context.raiseSoon(remoteFault([worldRank], message, { within: [channel.epoch] }));
  }

  private run(
    plan: Plan,
    regions: number[],
    startAt: number,
    terms: RoundTerms | undefined,
    dilation: number,
    onEnd: RoundEnd,
  ): void {
    const { record } = this;
    const { context, pool } = this.prepared;
    const round = pool.take(plan);
    const seq = wireSeqOf(record.channel.tag, record.seq);
    round.reset(this, { seq, round: record.roundsStarted, regions, startAt, terms, dilation });
    this.round = round;
    record.activity = round;
    record.roundsStarted++;
    record.hasStarted = true;
    context.comms.running.add(record);
    if (this.mayPoll(round)) context.loop.polling.beginRound();
    this.onEnd = onEnd;
    context.loop.events.roundStarting?.(this.opId, round);
    if (!round.holdsSends) round.openSends();
    round.start();
  }

  /** A paced round spends most of its time waiting for deadlines, so polling would only take a core from others. */
  private mayPoll(round: Round): boolean {
    return this.prepared.context.canPoll && round.state.dilation === 0;
  }

  private leaveRound(): Round {
    const { record } = this;
    const { comms, loop } = this.prepared.context;
    const round = this.round!;
    this.round = undefined;
    record.activity = undefined;
    comms.running.delete(record);
    comms.progress += round.state.progress;
    if (this.mayPoll(round)) loop.polling.endRound();
    this.lateMs = Math.max(this.lateMs, round.state.lateMs);
    return round;
  }
}
