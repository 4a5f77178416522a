// The device thread's side of a call on device arrays: it takes its number, runs its rounds in turn, and ends. Calls that
// need more extend this class, and `open-call.ts` lists them.
import { type ErrorRecord, HcclError, toRecord } from '@hccl/base';
import type { Aftermath, CallArguments } from '@hccl/device';
import { NOBODY } from '@hccl/link';
import type { CallRecord } from '../comms/call-record.js';
import type { Channel } from '../comms/channel.js';
import { AveragingRunner } from './averaging-runner.js';
import type { CallOp, CallWork } from './call-op.js';
import type { PreparedSpec } from './prepared-spec.js';
import type { RoundPlans } from './round-plans.js';
import { RoundRunner } from './round-runner.js';

/** A call is host-bound if some chunk was late by this share of the call's duration. */
const HOST_BOUND_SHARE = 0.03;

/** For a call that one rank has vetoed, which has either of two causes. */
function refusalOf({ name, spec }: PreparedSpec, rank: number): ErrorRecord {
  const cause = spec.objectCall
    ? `rank ${rank} has a value that cannot be sent, and its own error says why`
    : `a call that failed has spoilt the array that this one reads on rank ${rank}. Write that array afresh on every rank first`;
  return { code: 'HCCL_E_PARA', diagnostic: 'EI0003', message: `${name} is refused: ${cause}`, ranks: [rank] };
}

export class DeviceCall implements CallWork {
  protected readonly record: CallRecord;
  protected readonly runner: RoundRunner;
  protected send: number;
  protected recv: number;
  protected flags: number;
  protected plans: RoundPlans | undefined = undefined;
  /** The number of the data round that is under way or comes next. */
  protected round = 0;
  private readonly channel: Channel;

  constructor(
    protected readonly op: CallOp,
    protected prepared: PreparedSpec,
    { send, recv, timeoutMs, flags, tag }: CallArguments,
  ) {
    this.send = send;
    this.recv = recv;
    this.flags = flags;
    this.channel = prepared.comm.channelFor(prepared.spec, tag);
    this.record = this.channel.add(prepared, timeoutMs, this.cancel.bind(this));
    this.runner = new (prepared.averages ? AveragingRunner : RoundRunner)(prepared, this.record, op.id);
  }

  get title(): string {
    return this.record.title;
  }

  start(): void {
    const { plans, context, comm } = this.prepared;
    const request = plans.openRequest;
    if (!request || !context.searches.ask(comm, request, this.onChosen.bind(this))) this.prepareRound(this.op.readyAt);
  }

  /** For a call that has not started. It still runs its first round, in which all ranks hear of the refusal. */
  refuse(): void {
    this.runner.refusedBy = this.prepared.comm.job.rank;
  }

  cancel(failure: ErrorRecord): void {
    this.channel.end(this.record);
    this.runner.cancel(() => this.fail(failure));
  }

  aftermath(): Aftermath {
    return { hasWritten: this.runner.lastRegionWritten > this.prepared.spec.send.counts.length, partsDone: 0 };
  }

  /** A call that must wait for something before each round does so here. */
  protected prepareRound(startAt: number): void {
    this.runRound(startAt);
  }

  protected runRound(readyAt: number): void {
    const { prepared, round } = this;
    try {
      const builtBefore = prepared.plans.built;
      const plans = (this.plans ??= prepared.plans.forSpec());
      const startAt = this.planRound(plans, builtBefore, readyAt);
      const regions = prepared.regionsOf(this.send, this.recv, this.flags, plans.division.startOf(round));
      this.runner.runData(plans, round, regions, startAt, this.onRoundEnded.bind(this));
    } catch (error) {
      this.onError(error);
    }
  }

  /** Gives when the next round starts. Planning is not emulated time, so any plan that was built restarts the clock. */
  protected planRound(plans: RoundPlans, builtBefore: number, readyAt: number): number {
    const { plans: cache, context } = this.prepared;
    plans.planOf(this.round);
    return cache.built > builtBefore ? context.loop.clock.now() : readyAt;
  }

  /** Goes on from a round that has succeeded. */
  protected afterRound(time: number): void {
    const { context, comm } = this.prepared;
    if (++this.round === this.plans!.division.count) return this.afterLastRound(time);
    // A round with nothing to do ends as it starts, and thousands of those in a row would overflow the stack.
    context.loop.defer(() => {
      if (!comm.failure) this.prepareRound(time);
    });
  }

  protected afterLastRound(time: number): void {
    this.end(time);
  }

  protected end(time: number): void {
    const { op, record } = this;
    const { context, comm } = this.prepared;
    const { lateMs } = this.runner;
    const { algorithm, skipsPacing } = this.plans!;
    const wasLate = lateMs > 0 && lateMs > HOST_BOUND_SHARE * (context.loop.clock.now() - op.readyAt);
    if (wasLate || skipsPacing) comm.markHostBound();
    context.loop.events.callEnded?.(context.membership, comm, record, algorithm, op.readyAt);
    this.channel.end(record);
    comm.onCallDone(record);
    context.loop.graph.finish(op, time);
  }

  /** Takes what planning or a round has thrown. */
  protected onError(error: unknown): void {
    if (!(error instanceof HcclError)) throw error;
    // Planning can fail only on a plug-in's proof, and starting a round only for lack of memory.
    if (error.code === 'HCCL_E_PARA') this.failInStep(toRecord(error));
    else this.op.giveUp(error.message, { code: 'HCCL_E_OOM', diagnostic: 'EI0011' });
  }

  /** Gives whether some rank has refused the call, which has then failed. */
  protected failIfRefused(): boolean {
    const { refusedBy } = this.runner;
    if (refusedBy !== NOBODY) this.failInStep(refusalOf(this.prepared, refusedBy));
    return refusedBy !== NOBODY;
  }

  protected fail(error: ErrorRecord): void {
    this.op.fail(error);
  }

  private onChosen(): void {
    if (!this.prepared.comm.failure) this.prepareRound(this.op.readyAt);
  }

  private onRoundEnded(time: number): void {
    if (!this.failIfRefused()) this.afterRound(time);
  }

  /** Every rank fails the call at this same point, so they stay in step, and the communicator goes on. */
  private failInStep(error: ErrorRecord): void {
    this.channel.end(this.record);
    this.fail(error);
  }
}
