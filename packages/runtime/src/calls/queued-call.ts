// The host's side of a call, from when it is queued until it has ended. It stages each round when the device thread asks.
import { type ErrorRecord, type HcclError, messageOf } from '@hccl/base';
import { type Allocation, NO_ROUND, PRESTAGED, QueuedOp, type Settlement, type Stream } from '@hccl/device';
import { type HostComm, remoteFailure } from '../host-comm.js';
import type { Call } from './call.js';
import { addressOf, ArrayStager, type Stager } from './staging.js';

export class QueuedCall extends QueuedOp {
  /** The round whose result is still to be copied out. */
  private round = NO_ROUND;
  /** Why staging failed. */
  private problem: string | undefined;

  constructor(
    private readonly comm: HostComm,
    settlement: Settlement,
    isStreamNamed: boolean,
    allocations: readonly (Allocation | undefined)[],
    private readonly stager: Stager | undefined,
  ) {
    super(settlement, isStreamNamed, allocations);
    comm.onCallQueued();
  }

  onStage(round: number): void {
    if (!this.tryStage(round)) return;
    const { send, recv } = this.stager!;
    this.stream.bridge.post({ type: 'staged', id: this.id, send, recv });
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
      const { world, engine, handle } = this.comm;
      this.problem = droppedCall(world.rank, messageOf(error)).message;
      engine.tell.giveUp(handle, this.problem);
      return false;
    }
  }

  override onDone(time: number): void {
    if (this.stageOut()) super.onDone(time);
    else this.onFailed(remoteFailure(this.comm.world.rank, this.problem!), false);
  }

  protected override errorFor(record: ErrorRecord): HcclError {
    if (!record.fatal) return super.errorFor(record);
    this.comm.fail(record);
    return this.comm.failure!;
  }

  protected override leave(): void {
    super.leave();
    this.stager?.release();
    this.comm.onCallEnded();
  }
}

export const droppedCall = (rank: number, cause: string): ErrorRecord =>
  remoteFailure(rank, `rank ${rank} dropped a call: ${cause}`);

/** Gives the id of its op. */
export function queueCall(call: Call, stream: Stream = call.stream): number {
  const { comm, timeoutMs } = call;
  const spec = comm.specs.idOf(call.cached);
  const stager = call.plainSend || call.plainRecv ? new ArrayStager(call) : undefined;
  const queued = new QueuedCall(comm, call.deferred, call.isStreamNamed, call.allocations, stager);
  let flags = stager?.flags ?? 0;
  // With nothing ahead of it, a call can be staged now, which saves the device thread from asking.
  if (stager && stream.isClear && queued.tryStage(0)) flags |= PRESTAGED;
  const send = stager?.send ?? addressOf(call.send);
  const recv = stager?.recv ?? addressOf(call.recv);
  return queued.submit(stream, { type: 'call', spec, send, recv, timeoutMs, flags }).id;
}
