// The device thread's side of a call whose data is in device memory: it runs its rounds in turn, and ends. Calls that need
// more extend this class, and `open-call.ts` lists them.
import { DOUBLE_ZERO, type ErrorRecord, HcclError, toRecord } from '@hccl/base';
import type { Aftermath, CallArguments } from '@hccl/device';
import { NOBODY } from '@hccl/link';
import type { RoundTerms } from '@hccl/planner';
import { wireSeqOf } from '../comms/channel.js';
import { remoteFault } from '../membership/fault.js';
import type { RoundPool } from '../rounds/round-pool.js';
import type { RoundOwner } from '../rounds/round-state.js';
import type { Round } from '../rounds/round.js';
import { CallOp } from './call-op.js';
import type { PreparedSpec } from './prepared-spec.js';
import type { RoundPlans } from './round-plans.js';

/** A call is host-bound if some chunk was late by this share of the call's duration. */
const HOST_BOUND_SHARE = 0.03;

/** For a call that one rank has vetoed, which has either of two causes. */
function refusalOf({ name, spec }: PreparedSpec, rank: number): ErrorRecord {
  const cause = spec.objectCall
    ? `rank ${rank} has a value that cannot be sent, and its own error says why`
    : `a call that failed has spoilt the array that this one reads on rank ${rank}. Write that array afresh on every rank first`;
  return { code: 'HCCL_E_PARA', diagnostic: 'EI0003', message: `${name} is refused: ${cause}`, ranks: [rank] };
}

export class DeviceCall extends CallOp implements RoundOwner {
  refusedBy = NOBODY;
  lastRegionWritten = 0;
  lateMs = DOUBLE_ZERO;
  protected send: number;
  protected recv: number;
  protected flags: number;
  protected plans: RoundPlans | undefined = undefined;
  /** The number of the data round that is under way or comes next. */
  protected round = 0;
  /** The round in flight, and where it came from. */
  private running: Round | undefined = undefined;
  private pool: RoundPool | undefined = undefined;

  constructor(id: number, prepared: PreparedSpec, { send, recv, flags }: CallArguments) {
    super(id, prepared);
    this.send = send;
    this.recv = recv;
    this.flags = flags;
  }

  /** For a call that has not started. It still runs its first round, in which all ranks hear of the refusal. */
  refuse(): void {
    this.refusedBy = this.prepared.comm.job.rank;
  }

  override aftermath(): Aftermath {
    return { hasWritten: this.lastRegionWritten > this.prepared.spec.send.counts.length, partsDone: 0 };
  }

  onRoundEnded(time: number): void {
    this.leaveRound();
    if (this.refusedBy === NOBODY) this.afterRound(time);
    else this.failRefused();
  }

  onMismatch(): void {
    this.prepared.context.census.begin(this.record, 'mismatch');
  }

  onBadFrame(worldRank: number, problem: string): void {
    const { title, channel } = this.record;
    const message = `rank ${worldRank} sent a bad frame in ${title}: ${problem}`;
    this.prepared.context.raiseSoon(remoteFault([worldRank], message, { within: [channel.epoch] }));
  }

  protected begin(): void {
    this.plans = this.prepared.plans.fixed;
    if (this.plans || !this.askForChoice()) this.prepareRound(this.readyAt);
  }

  /** A call that must wait for something before each round does so here. */
  protected prepareRound(startAt: number): void {
    this.runRound(startAt);
  }

  protected runRound(startAt: number): void {
    const { prepared } = this;
    try {
      const { pool, terms, skipped } = (this.plans ??= prepared.plans.forSpec()).roundAt(this.round);
      this.run(pool, prepared.regionsOf(this.send, this.recv, this.flags, skipped), startAt, terms);
    } catch (error) {
      this.onError(error);
    }
  }

  /** Throws if there is no memory for the round. The round may end before this returns. */
  protected run(pool: RoundPool, regions: number[], readyAt: number, terms?: RoundTerms): void {
    const { record } = this;
    const { setup, context } = this.prepared;
    const { isNew } = pool;
    const round = pool.take(setup);
    // Planning is not emulated time.
    const startAt = isNew ? setup.loop.clock.now() : readyAt;
    round.reset(this, wireSeqOf(record.channel.tag, record.seq), record.roundsStarted, regions, startAt, terms);
    this.pool = pool;
    this.running = round;
    record.activity = round;
    record.roundsStarted++;
    record.hasStarted = true;
    context.comms.running.add(record);
    setup.loop.events.roundStarting?.(this.id, round);
    round.start();
  }

  /** Only a round that has ended well may run again. */
  protected leaveRound(hasEnded: boolean = true): void {
    const { record } = this;
    const { comms } = this.prepared.context;
    if (hasEnded) this.pool!.giveBack(this.running!);
    this.running = undefined;
    record.activity = undefined;
    comms.running.delete(record);
    comms.progress++;
  }

  protected stop(done: () => void): void {
    const { running } = this;
    if (!running) return done();
    this.leaveRound(false);
    running.cancel(done);
  }

  /** Goes on from a round that has succeeded. */
  protected afterRound(time: number): void {
    if (++this.round === this.plans!.division.count) this.afterLastRound(time);
    // A round with nothing to do ends as it starts, and thousands of those in a row would overflow the stack.
    else this.prepared.context.loop.defer(this.resume.bind(this, time));
  }

  protected afterLastRound(time: number): void {
    this.end(time);
  }

  protected end(time: number): void {
    const { record, lateMs, readyAt } = this;
    const { context, comm } = this.prepared;
    const { loop } = context;
    const { algorithm, skipsPacing } = this.plans!;
    const now = lateMs > 0 ? loop.clock.now() : time;
    if (skipsPacing || (lateMs > 0 && lateMs > HOST_BOUND_SHARE * (now - readyAt))) comm.markHostBound();
    loop.events.callEnded?.(context.membership, comm, record, algorithm, readyAt);
    this.channel.end(record);
    comm.onCallDone(record);
    loop.graph.finish(this, time, now);
  }

  /** Takes what planning or a round has thrown. */
  protected onError(error: unknown): void {
    if (!(error instanceof HcclError)) throw error;
    // Planning can fail only on a plug-in's proof, and starting a round only for lack of memory.
    if (error.code === 'HCCL_E_PARA') this.failInStep(toRecord(error));
    else this.giveUp(error.message, { code: 'HCCL_E_OOM', diagnostic: 'EI0011' });
  }

  protected failRefused(): void {
    this.failInStep(refusalOf(this.prepared, this.refusedBy));
  }

  /** Gives whether another rank is making the automatic choice for this one. */
  private askForChoice(): boolean {
    const { plans, context, comm } = this.prepared;
    const request = plans.openRequest;
    return request !== undefined && context.searches.ask(comm, request, () => this.resume(this.readyAt));
  }

  private resume(startAt: number): void {
    if (!this.prepared.comm.failure) this.prepareRound(startAt);
  }
}
