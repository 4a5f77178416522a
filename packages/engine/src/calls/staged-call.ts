// A call that may have plain arrays. The host copies those in and out of device memory, a round at a time.
import { DOUBLE_ZERO } from '@hccl/base';
import { NEEDS_STAGING, NO_ROUND, PRESTAGED, SHARED_RESULT } from '@hccl/device';
import type { OpGraph } from '../loop/op-graph.js';
import { DeviceCall } from './device-call.js';

export class StagedCall extends DeviceCall {
  /** How far the clock was past the call's own time when it asked the host to stage. */
  private behindMs = DOUBLE_ZERO;

  override onStaged(_graph: OpGraph, send: number, recv: number): void {
    if (this.prepared.comm.failure) return;
    const time = this.timeAfterStaging();
    if (this.round === this.plans?.division.count) return this.end(time);
    this.send = send;
    this.recv = recv;
    this.runRound(time);
  }

  protected override prepareRound(startAt: number): void {
    const { flags, round } = this;
    const isStaged = round === 0 && flags & PRESTAGED;
    if (flags & NEEDS_STAGING && !isStaged) this.askToStage(round, startAt);
    else this.runRound(startAt);
  }

  protected override afterLastRound(time: number): void {
    if (this.flags & SHARED_RESULT) this.askToStage(NO_ROUND, time);
    else this.end(time);
  }

  protected askToStage(round: number, time: number): void {
    const { clock, graph } = this.prepared.context.loop;
    this.behindMs = clock.now() - time;
    graph.askToStage(this, round);
  }

  /** The wait for the host counts as part of the call. The timer error before it does not. */
  protected timeAfterStaging(): number {
    return this.prepared.context.loop.clock.now() - this.behindMs;
  }
}
