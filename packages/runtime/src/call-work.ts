import { type ErrorRecord, type HcclError, messageOf } from '@hccl/base';
import { type Allocation, CALL, type Outcome, STAGED, type Stream, Work } from '@hccl/device';
import { NO_ROUND, PRESTAGED } from '@hccl/engine';
import type { KnownSpec, Member } from './member.js';
import type { Request } from './requests.js';
import { addressOf, ArrayStager, type Stager } from './staging.js';

/** A call in the device's queue. */
export class CallWork extends Work {
  /** The round whose result is still to be copied out. */
  private round = NO_ROUND;
  /** Why staging failed. */
  private problem: string | undefined;

  constructor(
    private readonly member: Member,
    outcome: Pick<Outcome, 'promise' | 'resolve' | 'reject'>,
    explicit: boolean,
    allocations: readonly (Allocation | undefined)[],
    private readonly stager: Stager | undefined,
  ) {
    super(outcome, explicit, allocations);
  }

  /** `send` and `recv` count only without a stager. */
  post(stream: Stream, known: KnownSpec, send: number, recv: number, timeoutMs: number): void {
    const { member, stager } = this;
    const { commands } = stream.queue;
    const spec = member.define(known);
    // A call that heads its stream already need not wait to be asked. A bundle's rounds are not known yet.
    const prestaged = stager !== undefined && stream.isClear && known.spec.fused === undefined && this.tryStage(0);
    this.enter(stream);
    member.callBegan();
    commands.post(
      CALL,
      this.id,
      this.after,
      spec,
      stager?.send ?? send,
      stager?.recv ?? recv,
      timeoutMs,
      (stager?.flags ?? 0) | (prestaged ? PRESTAGED : 0),
    );
    commands.ring();
  }

  stage(round: number): void {
    const { commands } = this.stream.queue;
    if (!this.tryStage(round)) return;
    commands.post(STAGED, this.id, this.stager!.send, this.stager!.recv);
    commands.ring();
  }

  /** Copies out the result of the round that has just ended, unless that has been done. */
  stageOut(): boolean {
    return this.stager === undefined || this.tryStage(NO_ROUND);
  }

  override done(time: number): void {
    if (this.stageOut()) super.done(time);
    else
      this.failed(
        { code: 'HCCL_E_REMOTE', message: this.problem!, ranks: [this.member.world.rank], fatal: true },
        false,
      );
  }

  protected override errorFor(record: ErrorRecord): HcclError {
    if (!record.fatal) return super.errorFor(record);
    this.member.fail(record);
    return this.member.failure!;
  }

  protected override leave(): void {
    super.leave();
    this.stager?.release();
    this.member.callEnded();
  }

  /** Copies the last round out, and the next in. If it cannot, it fails the communicator, so that peers are told. */
  private tryStage(next: number): boolean {
    const { round, stager } = this;
    if (this.problem !== undefined) return false;
    try {
      this.round = next;
      if (round !== NO_ROUND) stager!.stageOut(round);
      if (next !== NO_ROUND) stager!.stageIn(next);
      return true;
    } catch (error) {
      const { world, handle } = this.member;
      this.problem = `rank ${world.rank} dropped a call: ${messageOf(error)}`;
      world.device.queue.tell('giveUp', handle, this.problem);
      return false;
    }
  }
}

/** Gives the id of its op. */
export function submit(request: Request, stream: Stream = request.stream): number {
  const stager = request.plainSend || request.plainRecv ? new ArrayStager(request) : undefined;
  const work = new CallWork(request.member, request.outcome, request.explicit, request.allocations, stager);
  work.post(stream, request.known, addressOf(request.send), addressOf(request.recv), request.timeoutMs);
  return work.id;
}
