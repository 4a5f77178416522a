// A copy between two arrays, as an op. The device thread times it, and does it too if both are in device memory.
import { badArgument, type Deferred, type ErrorRecord, messageOf, toRecord } from '@hccl/base';
import { extentOf, isSameMemory } from './aliasing.js';
import { type Allocation, copyBytes } from './arrays.js';
import { HeldArray } from './held-array.js';
import type { Access } from './missing-results.js';
import type { CopyDirection } from './protocol/commands.js';
import { QueuedOp, type Stream } from './stream.js';

export interface CopyOptions {
  stream: Stream;
  isStreamNamed: boolean;
  /** Undefined if it does not cross the host link. */
  direction: CopyDirection | undefined;
  /** The error for an array that has lost its buffer by the time the copy runs. */
  describeFailure?(cause: string): ErrorRecord;
}

export class QueuedCopy extends QueuedOp {
  private readonly dst: HeldArray;
  private readonly src: HeldArray;

  constructor(
    deferred: Deferred,
    dst: ArrayBufferView,
    src: ArrayBufferView,
    allocations: (Allocation | undefined)[],
    private readonly options: CopyOptions,
  ) {
    super(deferred, options.isStreamNamed, allocations);
    this.dst = new HeldArray(dst);
    this.src = new HeldArray(src);
  }

  override access(): Access {
    return { reads: [extentOf(this.src.array)], writes: [extentOf(this.dst.array)] };
  }

  /** One of the arrays is plain, and the copy's turn has come. */
  onStage(): void {
    const { id, stream, options } = this;
    try {
      this.copy();
      stream.bridge.post({ type: 'staged', id, send: 0, recv: 0 });
    } catch (caught) {
      const cause = messageOf(caught);
      const error = options.describeFailure?.(cause) ?? toRecord(badArgument(`copy: ${cause}`));
      stream.bridge.post({ type: 'unstaged', id, error });
    }
  }

  private copy(): void {
    const { dst, src } = this;
    if (src.byteLength === 0) return;
    const mayOverlap = isSameMemory(dst.array.buffer, src.array.buffer);
    if (mayOverlap) dst.bytes().set(src.bytes());
    else copyBytes(dst.bytes(), src.bytes());
  }
}
