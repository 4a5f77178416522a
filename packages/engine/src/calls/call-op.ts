// A call's place in its stream, and the ways in which a call gives that place up.
import type { ErrorRecord } from '@hccl/base';
import type { Aftermath } from '@hccl/device';
import { Op, type OpGraph } from '../loop/op-graph.js';
import { type Fault, remoteFault } from '../membership/fault.js';
import type { PreparedSpec } from './prepared-spec.js';

/** What holds the place: a call, or a receive that waits to become one. */
export interface CallWork {
  /** Such as "call 3 (allReduce)". */
  readonly title: string;
  start(): void;
  /** Ends the work, because its communicator has failed. */
  cancel(failure: ErrorRecord): void;
  aftermath(): Aftermath;
  onStaged?(send: number, recv: number): void;
}

export class CallOp extends Op {
  /** Set before the op joins the graph. */
  work!: CallWork;
  /** Whether all the ops that it waits for have ended. */
  headsStream = false;

  constructor(
    id: number,
    private readonly prepared: PreparedSpec,
  ) {
    super(id);
  }

  start(): void {
    this.headsStream = true;
    this.work.start();
  }

  /** Peers must neither wait for a call that will never run, nor get garbage from it. */
  override drop(graph: OpGraph, error: ErrorRecord, isSticky: boolean): void {
    // Any other error is only a cause, and the call fails with its communicator's.
    if (isSticky) graph.fail(this, error, true);
    else this.headsStream = true;
    this.giveUpBehind(error);
  }

  override aftermath(): Aftermath {
    return this.work.aftermath();
  }

  override onStaged(_graph: OpGraph, send: number, recv: number): void {
    this.work.onStaged?.(send, recv);
  }

  fail(error: ErrorRecord): void {
    const { graph } = this.prepared.context.loop;
    if (this.headsStream) graph.fail(this, error, false);
    else graph.reject(this, error, false);
  }

  giveUpBehind(failure: ErrorRecord): void {
    this.giveUp(`it was queued behind a failure: ${failure.message}`);
  }

  /** Fails the communicator on all ranks, as this one cannot make the call. */
  giveUp(reason: string, rest: Partial<Fault> = {}): void {
    const { context, comm } = this.prepared;
    const { rank } = comm.job;
    const message = `rank ${rank} dropped ${this.work.title}: ${reason}`;
    context.raiseSoon(remoteFault([rank], message, { within: [comm.id], excludes: [], ...rest }));
  }
}
