// Stages the objects that overflow their slots, straight from and into the arrays that hold their parts.
import { type CallSpec, type Device, NEEDS_STAGING, RECV_STAGED, SEND_STAGED, stagedOffsets } from '@hccl/device';
import { countInRound } from '@hccl/schedule';
import type { Overflow } from './object-transfer.js';
import type { Stager } from './staging.js';

export class ObjectStager implements Stager {
  readonly flags = NEEDS_STAGING | SEND_STAGED | RECV_STAGED;
  send = 0;
  recv = 0;
  /** The program sees nothing of an object before the call has ended. */
  readonly partsWritten = 0;
  private readonly offsets: { send: number[]; recv: number[] };
  private readonly bytes: number;

  constructor(
    private readonly device: Device,
    private readonly spec: CallSpec,
    private readonly overflow: Overflow,
  ) {
    const [send, recv] = [spec.send, spec.recv].map((layout) => stagedOffsets(layout, spec.perRound));
    this.offsets = { send, recv };
    this.bytes = send.at(-1)! + recv.at(-1)!;
  }

  stageIn(round: number): void {
    if (this.send === 0) {
      this.send = this.device.allocator.allocate(this.bytes);
      this.recv = this.send + this.offsets.send.at(-1)!;
    }
    for (const [rank, pieces] of this.overflow.sent) pieces.read(this.block('send', rank, round));
  }

  stageOut(round: number): void {
    for (const [rank, object] of this.overflow.received) object.take(this.block('recv', rank, round));
  }

  release(): void {
    if (this.send > 0) this.device.allocator.free(this.send, this.bytes);
    this.send = 0;
  }

  private block(side: 'send' | 'recv', rank: number, round: number): Uint8Array {
    const length = countInRound(this.spec[side].counts[rank], round, this.spec.perRound);
    return new Uint8Array(this.device.buffer, this[side] + this.offsets[side][rank], length);
  }
}
