// The host's side of a call, from when it is queued until it has ended. It stages each round when the device thread asks.
import { type ErrorRecord, type HcclError, messageOf } from '@hccl/base';
import { type Access, type Aftermath, NO_ROUND, QueuedOp, type Settlement } from '@hccl/device';
import { type HostComm, remoteFailure } from '../host-comm.js';
import { accessOf } from './access.js';
import type { Call } from './call.js';
import type { Stager } from './staging.js';

export class QueuedCall extends QueuedOp {
  protected readonly comm: HostComm;
  /** The round whose result is still to be copied out. */
  private round = NO_ROUND;
  /** Why staging failed. */
  private problem: string | undefined;
  /** The sender that a receive from any rank has found. */
  protected peer: number | undefined = undefined;

  constructor(
    private readonly call: Call,
    protected stager: Stager | undefined,
    settlement: Settlement = call.deferred,
    allocations: Call['allocations'] = call.allocations,
  ) {
    super(settlement, call.isStreamNamed, allocations);
    this.comm = call.comm;
    call.comm.onCallQueued();
  }

  override access(): Access {
    return accessOf(this.call);
  }

  onStage(round: number): void {
    if (!this.tryStage(round)) return;
    const { send, recv } = this.stager!;
    this.stream.bridge.post({ type: 'staged', id: this.id, send, recv });
  }

  onMatched(peer: number): void {
    this.peer = peer;
  }

  /** Copies out the result of the round that has just ended, unless that has been done. Gives whether it could. */
  stageOut(): boolean {
    return this.stager === undefined || this.tryStage(NO_ROUND);
  }

  /** Copies the last round out, and the next in. If it cannot, it fails the communicator, so that peers are told. */
  tryStage(next: number): boolean {
    const { round, stager } = this;
    if (this.problem !== undefined) return false;
    try {
      this.round = next;
      if (round !== NO_ROUND) stager!.stageOut(round);
      if (next !== NO_ROUND) stager!.stageIn(next);
      return true;
    } catch (error) {
      this.giveUp(error);
      return false;
    }
  }

  override onDone(): void {
    if (this.stageOut()) this.settle();
    else this.reject(this.errorFor(remoteFailure(this.comm.world.rank, this.problem!)), false);
  }

  override onFailed(record: ErrorRecord, isSticky: boolean, aftermath?: Aftermath): void {
    if (aftermath) this.noteSpoilt(aftermath);
    super.onFailed(record, isSticky);
  }

  protected noteSpoilt({ hasWritten }: Aftermath): void {
    const { call, stager } = this;
    if (call.plainRecv ? stager!.partsWritten > 0 : hasWritten) this.comm.world.host.spoilt.onHalfWritten(call);
  }

  /** Resolves the call, whose data is all in place. */
  protected settle(): void {
    this.resolve(this.peer === undefined ? undefined : { peer: this.peer });
  }

  protected giveUp(cause: unknown): void {
    const { world, engine, handle } = this.comm;
    this.problem = droppedCall(world.rank, messageOf(cause)).message;
    engine.tell.giveUp(handle, this.problem);
  }

  protected override errorFor(record: ErrorRecord): HcclError {
    return this.comm.errorFor(record);
  }

  protected override leave(): void {
    super.leave();
    this.stager?.release();
    this.comm.onCallEnded();
  }
}

export const droppedCall = (rank: number, cause: string): ErrorRecord =>
  remoteFailure(rank, `rank ${rank} dropped a call: ${cause}`);
