// Lays the buffers of a bundle's parts end to end, and takes their results apart again. The host copies the plain arrays,
// and gives the device thread lists of copies for those in device memory.
import { elementBytesOf } from '@hccl/base';
import { copyBytes, type HeldArray, NEEDS_STAGING } from '@hccl/device';
import type { Call } from '../calls/call.js';
import { addressOf, resultFlag, type Stager } from '../calls/staging.js';

type Side = 'send' | 'recv';

/** One block of one part's plain array, and its place in the bundle. */
interface HostCopy {
  part: number;
  plain: HeldArray;
  offset: number;
  packed: Uint8Array;
}

/** A round of a bundle goes by the number of parts that are done after it. */
export class BundleStager implements Stager {
  flags = 0;
  partsWritten = 0;
  readonly send: number;
  readonly recv: number;
  /** As `BundleSpec.before` and `BundleSpec.after`. */
  readonly deviceCopies: Record<Side, number[]> = { send: [], recv: [] };
  private readonly hostCopies: Record<Side, HostCopy[]> = { send: [], recv: [] };
  /** How many of the host's copies are done. */
  private readonly copied: Record<Side, number> = { send: 0, recv: 0 };
  private readonly bytes: number;

  /** Takes the bundle's memory, which may throw. */
  constructor(
    private readonly parts: readonly Call[],
    private readonly blockBytes: number,
  ) {
    const [{ comm, cached }] = parts;
    const { kind, send, recv } = cached.spec;
    const runsInPlace = kind === 'allReduce' || kind === 'broadcast';
    const blocks = runsInPlace ? 1 : send.counts.length + recv.counts.length;
    this.bytes = blocks * blockBytes;
    this.send = comm.device.allocator.allocate(this.bytes);
    this.recv = runsInPlace ? this.send : this.send + send.counts.length * blockBytes;
    this.listCopies('send');
    this.listCopies('recv');
  }

  stageIn(partsDone: number): void {
    const { recv } = this.hostCopies;
    for (let at = this.copied.recv; at < recv.length && recv[at].part < partsDone; at++) recv[at].plain.check();
    this.copyUpTo('send', partsDone);
  }

  stageOut(partsDone: number): void {
    this.copyUpTo('recv', partsDone);
    this.partsWritten = partsDone;
  }

  release(): void {
    this.parts[0].comm.device.allocator.free(this.send, this.bytes);
  }

  private listCopies(side: Side): void {
    let start = this[side];
    this.parts.forEach((call, part) => {
      const { counts, dtype, [side]: layout } = call.cached.spec;
      const bytes = (counts as number) * elementBytesOf(dtype);
      const plain = side === 'send' ? call.plainSend : call.plainRecv;
      const blocks = bytes > 0 ? layout.counts.length : 0;
      for (let block = 0; block < blocks; block++) {
        const offset = block * bytes;
        const address = start + block * this.blockBytes;
        const own = addressOf(call[side]) + offset;
        if (plain) {
          const packed = new Uint8Array(call.comm.device.buffer, address, bytes);
          this.hostCopies[side].push({ part, plain, offset, packed });
        } else if (side === 'send') this.deviceCopies.send.push(part, address, own, bytes);
        else this.deviceCopies.recv.push(part, own, address, bytes);
      }
      if (plain) this.flags |= NEEDS_STAGING;
      if (side === 'recv') this.flags |= resultFlag(plain);
      start += bytes;
    });
  }

  private copyUpTo(side: Side, partsDone: number): void {
    const copies = this.hostCopies[side];
    while (this.copied[side] < copies.length && copies[this.copied[side]].part < partsDone) {
      const { plain, offset, packed } = copies[this.copied[side]++];
      const own = plain.bytes(offset, packed.length);
      if (side === 'send') copyBytes(packed, own);
      else copyBytes(own, packed);
    }
  }
}
