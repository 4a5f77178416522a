// Stands in for a receive that `Wildcards` holds back, as it has no channel yet.
import type { ErrorRecord } from '@hccl/base';
import { ANY_PEER } from '@hccl/device';
import { PossibleReceive, type UnmatchedReceive } from '../comms/wildcards.js';
import type { CallOp, Holder } from './call-op.js';
import type { PreparedSpec } from './prepared-spec.js';

export class HeldReceive implements Holder, UnmatchedReceive {
  readonly peer: number;

  constructor(
    private readonly call: CallOp,
    readonly description: PreparedSpec,
    private readonly tag: number,
    readonly timeoutMs: number,
  ) {
    this.peer = description.spec.root;
    description.comm.wildcards.add(tag, this);
  }

  get title(): string {
    const { channels, job } = this.description.comm;
    return new PossibleReceive(channels.nameOf('recv', job.rank, this.tag), 0, this, new Set()).title;
  }

  start(): void {
    this.description.comm.wildcards.onWaiting(this.tag, this);
  }

  match(peer: number): void {
    const { call, description } = this;
    if (this.peer === ANY_PEER) description.context.loop.notifier.postLazily({ type: 'matched', id: call.id, peer }, 0);
    call.holder = undefined;
    call.join(description.from(peer), this.tag, this.timeoutMs);
    if (call.headsStream) call.start();
  }

  cancel(failure: ErrorRecord): void {
    this.call.cancel(failure);
  }
}
