// A send whose array a later call of its group overwrites goes from a copy, so that the later call need not wait for the
// peer. Otherwise ranks that all send an array and then receive into it would block each other.
import { ARRAY_CLASSES, bytesIn, type TypedArray } from '@hccl/base';
import { followUnwatched, HeldArray, type Stream } from '@hccl/device';
import type { Call } from '../calls/call.js';
import { queueCall } from '../calls/queue-call.js';
import { droppedCall } from '../calls/queued-call.js';

export class Snapshot {
  private readonly copy: TypedArray;

  /** Takes the copy's memory, which may throw. Nothing is queued yet. */
  constructor(private readonly original: Call) {
    const { send, plainSend, comm, cached } = original;
    const { dtype } = cached.spec;
    this.copy = plainSend ? new ARRAY_CLASSES[dtype](send!.length) : comm.device.alloc(dtype, send!.length);
  }

  /** Gives the id of the op that reads the user's array. */
  submit(stream: Stream): number {
    const { copy, original } = this;
    const { comm, plainSend, deferred } = original;
    const copying = this.streamForCopy(stream);
    const copied = comm.device.queueCopy(bytesIn(copy), bytesIn(original.send!), {
      stream: copying,
      isStreamNamed: false,
      direction: undefined,
      describeFailure: (cause) => droppedCall(comm.world.rank, cause),
    });
    const copyId = copying.tail;
    const allocations = [comm.device.arrays.locate(copy, 'send')];
    stream.needs = [copyId];
    queueCall({ ...original, send: copy, plainSend: plainSend && new HeldArray(copy), allocations }, stream);
    // The memory must be free before the user hears that the send has ended, and `allSettled` would be a tick too late.
    let users = 2;
    const leave = (): void => {
      if (--users === 0) this.release();
    };
    for (const promise of [copied, deferred.promise]) followUnwatched(promise, leave, leave);
    return copyId;
  }

  release(): void {
    if (!this.original.plainSend) this.original.comm.device.free(this.copy);
  }

  /** A peer's own stream only keeps the sends to it in order, so the copy need not wait for those. */
  private streamForCopy(stream: Stream): Stream {
    const { comm, isStreamNamed } = this.original;
    if (isStreamNamed || this.original.stream === comm.stream) return stream;
    const own = comm.device.createStream();
    own.needs = stream.needs;
    return own;
  }
}
