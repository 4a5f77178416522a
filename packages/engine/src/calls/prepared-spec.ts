// A spec on its communicator, with all that can be worked out before any call of it is made, like a prepared statement.
import { elementBytesOf, getOrInsert, hash32, HcclError, needsWideSum } from '@hccl/base';
import {
  type CallKind,
  type CallSpec,
  isCollective,
  isPointToPoint,
  RECV_STAGED,
  Reducer,
  SEND_STAGED,
  type Signature,
  stagedOffsets,
} from '@hccl/device';
import { roundCountOf } from '@hccl/schedule';
import type { CallDescription } from '../comms/call-record.js';
import type { DeviceComm } from '../comms/device-comm.js';
import type { RoundSetup } from '../rounds/round-state.js';
import type { JobContext } from './job-context.js';
import { PlanCache } from './plan-cache.js';
import { signatureOf } from './signature.js';

/** Whether one rank folds all the terms of each element, in a wider type where that is needed. */
function foldsAtOnce(spec: CallSpec, { model }: DeviceComm): boolean {
  const { kind, dtype, op } = spec;
  return kind === 'scan' ? needsWideSum(op, dtype) : isCollective(kind) && model.isStrict(kind, spec);
}

export class PreparedSpec implements CallDescription {
  readonly kind: CallKind;
  readonly name: string;
  readonly signature: Signature;
  readonly digest: number;

  readonly plans: PlanCache;
  readonly setup: RoundSetup;
  /** False for an allToAllV, whose spec cannot tell. */
  readonly isOneRound: boolean;
  /** Whether ranks must compare schedules. A plug-in may write another on each rank, and sway `auto` another way. */
  readonly comparesSchedules: boolean;
  private readonly elementBytes: number;
  private readonly stagedSend: number[];
  private readonly stagedRecv: number[];
  /** Of a receive from any rank: the same receive from each. */
  private readonly byPeer = new Map<number, PreparedSpec>();

  constructor(
    readonly context: JobContext,
    readonly comm: DeviceComm,
    readonly spec: CallSpec,
    /** The spec with which its call began, if it is the overflow of that. */
    first?: PreparedSpec,
  ) {
    const { loop, memory, membership, tickets, throttles } = context;
    const signature = signatureOf(spec, comm.settings);
    const isStrict = foldsAtOnce(spec, comm);
    // A strict round divides for itself, before it rounds.
    const averages = signature.op === 'avg' && !isStrict;
    this.kind = spec.kind;
    this.name = spec.objectCall ?? spec.kind;
    this.plans = new PlanCache(spec, comm, isStrict, averages);
    this.isOneRound = spec.kind !== 'allToAllV' && roundCountOf(spec.counts, spec.perRound) === 1;
    this.elementBytes = elementBytesOf(spec.dtype);
    this.stagedSend = stagedOffsets(spec.send, spec.perRound);
    this.stagedRecv = stagedOffsets(spec.recv, spec.perRound);

    this.comparesSchedules = !first && comm.job.catalog.plugins.length > 0 && signature.algorithm !== undefined;
    if (this.comparesSchedules && spec.kind !== 'allToAllV') signature.schedule = this.describeSchedule();
    this.signature = signature;
    // A peer may still be in the rounds before an overflow, and must not take its frames for those of another call.
    this.digest = first?.digest ?? hash32(JSON.stringify(signature)) | 0;
    this.setup = {
      loop,
      memory,
      peerClocks: membership.clocks,
      job: membership,
      links: comm.links,
      tickets,
      throttles,
      pace: comm,
      canPoll: context.canPoll,
      channel: isPointToPoint((first ?? this).kind) ? comm.links.pointToPointChannel : comm.links.collectiveChannel,
      digest: this.digest,
      reducer: new Reducer(memory.kernels, spec.dtype, averages ? 'sum' : spec.op),
    };
  }

  from(peer: number): PreparedSpec {
    if (this.spec.root === peer) return this;
    return getOrInsert(
      this.byPeer,
      peer,
      () => new PreparedSpec(this.context, this.comm, { ...this.spec, root: peer }),
    );
  }

  /**
   * The regions of a round that starts `skipped` elements into each block: scratch memory, which the round fills in, then
   * the blocks of the send buffer, then those of the receive buffer. A staging buffer holds only that round.
   */
  regionsOf(send: number, recv: number, flags: number, skipped: number): number[] {
    const { spec, elementBytes } = this;
    const regions = [0];
    for (let i = 0; i < spec.send.displs.length; i++) {
      const offset = flags & SEND_STAGED ? this.stagedSend[i] : spec.send.displs[i] + skipped;
      regions.push(send + offset * elementBytes);
    }
    for (let i = 0; i < spec.recv.displs.length; i++) {
      const offset = flags & RECV_STAGED ? this.stagedRecv[i] : spec.recv.displs[i] + skipped;
      regions.push(recv + offset * elementBytes);
    }
    return regions;
  }

  private describeSchedule(): string {
    try {
      return this.plans.forSpec().description;
    } catch (error) {
      // The call meets this error again when it starts.
      if (error instanceof HcclError) return 'that fails its proof';
      throw error;
    }
  }
}
