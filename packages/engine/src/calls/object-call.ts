// A call that carries objects. Its first round moves their slots, and any objects too large for those follow in further
// rounds, its overflow.
import {
  type CallSpec,
  lengthInSlot,
  NEEDS_STAGING,
  OVERFLOW_ROUND,
  overflows,
  RECV_STAGED,
  SEND_STAGED,
} from '@hccl/device';
import { PreparedSpec } from './prepared-spec.js';
import { StagedCall } from './staged-call.js';

export class ObjectCall extends StagedCall {
  private hasReadSlots = false;

  /** The host has read the slots, and will stage the rest of the objects. */
  onOverflow(spec: CallSpec): void {
    const { context, comm } = this.prepared;
    if (comm.failure) return;
    this.prepared = new PreparedSpec(context, comm, spec, this.prepared);
    this.plans = this.prepared.plans.forOverflow();
    this.flags = NEEDS_STAGING | SEND_STAGED | RECV_STAGED;
    this.round = 0;
    this.prepareRound(this.timeAfterStaging());
  }

  protected override afterRound(time: number): void {
    const hasOverflow = !this.hasReadSlots && this.slotsOverflow();
    this.hasReadSlots = true;
    if (hasOverflow) this.askToStage(OVERFLOW_ROUND, time);
    else super.afterRound(time);
  }

  /** Whether any slot that was sent or received says that more is to come. */
  private slotsOverflow(): boolean {
    const { prepared } = this;
    const view = new DataView(prepared.context.memory.buffer);
    const [, ...slots] = prepared.regionsOf(this.send, this.recv, this.flags, 0);
    return slots.some((address) => overflows(lengthInSlot(view, address)));
  }
}
