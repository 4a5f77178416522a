// Stages the objects that overflow their slots, straight from and into the arrays that hold their parts.
import {
  type CallSpec,
  type Device,
  type Layout,
  NEEDS_STAGING,
  RECV_STAGED,
  SEND_STAGED,
  stagedOffsets,
} from '@hccl/device';
import { countInRound } from '@hccl/schedule';
import type { Overflow } from './object-transfer.js';
import { type Stager, StagingBuffer } from './staging.js';

/** One side of the call in device memory. */
class StagedBlocks {
  readonly buffer: StagingBuffer;
  private readonly offsets: number[];

  constructor(
    private readonly device: Device,
    private readonly layout: Layout,
    private readonly perRound: number,
  ) {
    this.offsets = stagedOffsets(layout, perRound);
    this.buffer = new StagingBuffer(device, this.offsets.at(-1)!);
  }

  bytesOf(block: number, round: number): Uint8Array {
    const length = countInRound(this.layout.counts[block], round, this.perRound);
    return new Uint8Array(this.device.buffer, this.buffer.address + this.offsets[block], length);
  }
}

export class ObjectStager implements Stager {
  readonly flags = NEEDS_STAGING | SEND_STAGED | RECV_STAGED;
  /** The program sees nothing of an object before the call has ended. */
  readonly partsWritten = 0;
  private readonly input: StagedBlocks;
  private readonly output: StagedBlocks;

  constructor(
    device: Device,
    { send, recv, perRound }: CallSpec,
    private readonly overflow: Overflow,
  ) {
    this.input = new StagedBlocks(device, send, perRound);
    this.output = new StagedBlocks(device, recv, perRound);
  }

  get send(): number {
    return this.input.buffer.address;
  }

  get recv(): number {
    return this.output.buffer.address;
  }

  stageIn(round: number): void {
    const { sent, received } = this.overflow;
    if (sent.size > 0) this.input.buffer.take();
    if (received.size > 0) this.output.buffer.take();
    for (const [rank, pieces] of sent) pieces.read(this.input.bytesOf(rank, round));
  }

  stageOut(round: number): void {
    for (const [rank, object] of this.overflow.received) object.take(this.output.bytesOf(rank, round));
  }

  release(): void {
    this.input.buffer.release();
    this.output.buffer.release();
  }
}
