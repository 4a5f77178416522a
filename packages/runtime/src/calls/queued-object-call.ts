// The host's side of a call that carries objects. It stages their overflow if there is any, and reads them at the end.
import type { ErrorRecord, HcclError } from '@hccl/base';
import { OVERFLOW_ROUND } from '@hccl/device';
import type { Call } from './call.js';
import { ObjectStager } from './object-stager.js';
import type { ObjectTransfer } from './object-transfer.js';
import { QueuedCall } from './queued-call.js';
import { newSpec, plainFields } from './specs.js';
import type { Stager } from './staging.js';

export class QueuedObjectCall extends QueuedCall {
  constructor(
    call: Call,
    private readonly objects: ObjectTransfer,
    stager: Stager | undefined,
  ) {
    super(call, stager);
  }

  override onMatched(peer: number): void {
    this.objects.senders = [peer];
  }

  override onStage(round: number): void {
    if (round !== OVERFLOW_ROUND) return super.onStage(round);
    if (!this.stageOut()) return;
    try {
      this.beginOverflow();
    } catch (error) {
      this.giveUp(error);
    }
  }

  protected override settle(): void {
    let result: unknown;
    try {
      result = this.objects.result();
    } catch (error) {
      return this.reject(error, false);
    }
    this.resolve(result);
  }

  /** The rank that has refused the call knows why, and has put that in its slots. */
  protected override errorFor(record: ErrorRecord): HcclError {
    const { objects } = this;
    const [refuser] = record.ranks ?? [];
    if (record.fatal || refuser === undefined) return super.errorFor(record);
    const cause = objects.refusal?.message ?? (this.stageOut() ? objects.causeOfRefusalBy(refuser) : undefined);
    if (cause === undefined) return super.errorFor(record);
    const rank = objects.refusal ? this.comm.world.rank : refuser;
    return super.errorFor({ ...record, message: `${cause}, on rank ${rank}`, ranks: [rank] });
  }

  private beginOverflow(): void {
    const { comm } = this;
    const overflow = this.objects.makeOverflow();
    const { layouts } = overflow;
    const cached = newSpec(comm, 'overflow', { ...plainFields('allToAllV', 'uint8', 0, undefined), ...layouts });
    this.stager!.release();
    this.stager = new ObjectStager(comm.device, cached.spec, overflow);
    comm.world.host.events.objectsOverflowed?.(this.id, layouts.send.counts, layouts.recv.counts);
    comm.engine.tell.overflow(this.id, cached.spec);
  }
}
