// A receive that `Wildcards` holds back, as it has no channel yet. Once it has, a call takes its place.
import type { ErrorRecord } from '@hccl/base';
import { type Aftermath, ANY_PEER } from '@hccl/device';
import { PossibleReceive, type UnmatchedReceive } from '../comms/wildcards.js';
import type { CallOp, CallWork } from './call-op.js';
import type { PreparedSpec } from './prepared-spec.js';

export class HeldReceive implements CallWork, UnmatchedReceive {
  readonly peer: number;

  constructor(
    private readonly op: CallOp,
    readonly description: PreparedSpec,
    private readonly tag: number,
    readonly timeoutMs: number,
    private readonly callFor: (matched: PreparedSpec) => CallWork,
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
    const { op, description } = this;
    if (this.peer === ANY_PEER) description.context.loop.notifier.postLazily({ type: 'matched', id: op.id, peer }, 0);
    op.work = this.callFor(description.from(peer));
    if (op.headsStream) op.work.start();
  }

  cancel(failure: ErrorRecord): void {
    this.op.fail(failure);
  }

  aftermath(): Aftermath {
    return { hasWritten: false, partsDone: 0 };
  }
}
