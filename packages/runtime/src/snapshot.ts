import { ARRAY_CLASSES, bytesIn, HeldArray, Outcome, type Stream, type TypedArray } from '@hccl/device';
import { submit } from './call-work.js';
import type { Request } from './requests.js';

/**
 * A send whose array a later call of its group overwrites. It goes from a copy, so that the later call need not wait
 * for the peer. Otherwise ranks that all send an array and then receive into it would block each other.
 */
export class Snapshot {
  private readonly copy: TypedArray;
  private readonly request: Request;

  /** Takes the copy's memory, which may throw. Nothing is queued yet. */
  constructor(private readonly original: Request) {
    const { send, plainSend, member, known } = original;
    const { device } = member.world;
    const { dtype } = known.spec;
    const copy = (this.copy = plainSend ? new ARRAY_CLASSES[dtype](send!.length) : device.alloc(dtype, send!.length));
    const allocations: Request['allocations'] = [device.arrays.locate(copy, 'send'), undefined];
    this.request = { ...original, send: copy, plainSend: plainSend && new HeldArray(copy), allocations };
  }

  /** Gives the id of the op that reads the user's array. */
  submit(stream: Stream): number {
    const { member, send, outcome, known } = this.original;
    const { device, rank } = member.world;
    // A peer's own stream only keeps the sends to it in order, so the copy need not wait for those.
    const isPeersStream = this.original.stream === member.lane('send', known.spec.root);
    const copying = isPeersStream ? Object.assign(device.createStream(), { needs: stream.needs }) : stream;
    const copied = new Outcome();
    device.transfer(copied, copying, false, bytesIn(this.copy), bytesIn(send!), undefined, (cause) => ({
      code: 'HCCL_E_REMOTE',
      message: `rank ${rank} dropped a call: ${cause}`,
      ranks: [rank],
      fatal: true,
    }));
    const id = copying.tail;
    stream.needs = [id];
    submit(this.request, stream);
    let users = 2;
    const leave = (): void => void (--users === 0 && this.release());
    for (const { promise } of [copied, outcome]) promise.then(leave, leave);
    return id;
  }

  release(): void {
    if (!this.original.plainSend) this.original.member.world.device.free(this.copy);
  }
}
