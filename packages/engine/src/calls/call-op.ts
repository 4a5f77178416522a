// A call's place in its stream and in its channel, and the ways in which it gives them up.
import type { ErrorRecord } from '@hccl/base';
import type { CallRecord } from '../comms/call-record.js';
import type { Channel } from '../comms/channel.js';
import { Op, type OpGraph } from '../loop/op-graph.js';
import { type Fault, remoteFault } from '../membership/fault.js';
import type { PreparedSpec } from './prepared-spec.js';

/** Stands in for a receive that has no channel yet. */
export interface Holder {
  readonly title: string;
  start(): void;
}

export abstract class CallOp extends Op {
  /** Whether all the ops that it waits for have ended. */
  headsStream = false;
  holder: Holder | undefined = undefined;
  /** These two are set by `join`. */
  protected channel!: Channel;
  protected record!: CallRecord;

  constructor(
    id: number,
    protected prepared: PreparedSpec,
  ) {
    super(id);
  }

  /** Such as "call 3 (allReduce)". */
  get title(): string {
    return (this.holder ?? this.record).title;
  }

  /** Takes the next number in its channel. A receive from any rank has by now the spec for its sender. */
  join(prepared: PreparedSpec, tag: number, timeoutMs: number): void {
    this.prepared = prepared;
    this.channel = prepared.comm.channelFor(prepared.spec, tag);
    this.record = this.channel.add(prepared, timeoutMs, this);
  }

  start(): void {
    this.headsStream = true;
    if (this.holder) this.holder.start();
    else this.begin();
  }

  /** Peers must neither wait for a call that will never run, nor get garbage from it. */
  override drop(graph: OpGraph, error: ErrorRecord, isSticky: boolean): void {
    // Any other error is only a cause, and the call fails with its communicator's.
    if (isSticky) graph.fail(this, error, true);
    else this.headsStream = true;
    this.giveUpBehind(error);
  }

  /** Ends the call, because its communicator has failed. */
  cancel(failure: ErrorRecord): void {
    if (!this.holder) this.channel.end(this.record);
    this.stop(() => this.fail(failure));
  }

  /** Its turn has come, and it has its number. */
  protected abstract begin(): void;

  /** Calls back once nothing can touch the call's memory. */
  protected abstract stop(done: () => void): void;

  protected fail(error: ErrorRecord): void {
    const { graph } = this.prepared.context.loop;
    if (this.headsStream) graph.fail(this, error, false);
    else graph.reject(this, error, false);
  }

  /** Every rank fails the call at this same point, so they stay in step, and the communicator goes on. */
  protected failInStep(error: ErrorRecord): void {
    this.channel.end(this.record);
    this.fail(error);
  }

  protected giveUpBehind(failure: ErrorRecord): void {
    this.giveUp(`it was queued behind a failure: ${failure.message}`);
  }

  /** Fails the communicator on all ranks, as this one cannot make the call. */
  protected giveUp(reason: string, rest: Partial<Fault> = {}): void {
    const { context, comm } = this.prepared;
    const { rank } = comm.job;
    const message = `rank ${rank} dropped ${this.title}: ${reason}`;
    context.raiseSoon(remoteFault([rank], message, { within: [comm.id], excludes: [], ...rest }));
  }
}
