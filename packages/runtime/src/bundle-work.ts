// Queues a bundle: several small calls of a group, which are its parts, as one.
import { fingerprint } from '@hccl/base';
import { copyBytes, elementBytesOf, type HeldArray, ignore, Outcome, type Stream, Work } from '@hccl/device';
import { type BundleSpec, GATED } from '@hccl/engine';
import type { Pattern } from '@hccl/schedule';
import { CallWork } from './call-work.js';
import type { KnownSpec } from './member.js';
import type { Request } from './requests.js';
import { evenSpec } from './specs.js';
import { Borrowed, resultFlag, type Stager } from './staging.js';

/** One block of one part's plain array, and its place in the bundle. */
interface HostCopy {
  part: number;
  plain: HeldArray;
  offset: number;
  packed: Uint8Array;
}

/**
 * Packs a bundle's buffers: the device thread copies those in device memory, and the host the plain ones. A round goes
 * by the number of parts that are done after it.
 */
class BundleStager implements Stager {
  flags = 0;
  readonly send: number;
  readonly recv: number;
  readonly onDevice = { send: [] as number[], recv: [] as number[] };
  private readonly onHost = { send: [] as HostCopy[], recv: [] as HostCopy[] };
  private readonly copied = { send: 0, recv: 0 };
  private readonly memory: Borrowed;

  constructor(requests: readonly Request[], blockBytes: number) {
    const [{ member, known }] = requests;
    const { device } = member.world;
    const blocks = { send: known.spec.send.counts.length, recv: known.spec.recv.counts.length };
    const inPlace = known.spec.kind === 'allReduce' || known.spec.kind === 'broadcast';
    const elementBytes = elementBytesOf(known.spec.dtype);
    this.memory = new Borrowed(device, blockBytes * (inPlace ? 1 : blocks.send + blocks.recv));
    this.send = this.memory.take();
    this.recv = this.send + (inPlace ? 0 : blocks.send * blockBytes);
    for (const side of ['send', 'recv'] as const) {
      let start = this[side];
      requests.forEach((request, part) => {
        const plain = side === 'send' ? request.plainSend : request.plainRecv;
        const bytes = (request.known.spec.counts as number) * elementBytes;
        for (let block = 0; block < blocks[side] && bytes > 0; block++) {
          const [offset, packed] = [block * bytes, start + block * blockBytes];
          if (plain)
            this.onHost[side].push({ part, plain, offset, packed: new Uint8Array(device.buffer, packed, bytes) });
          else if (side === 'send') this.onDevice.send.push(part, packed, request.send!.byteOffset + offset, bytes);
          else this.onDevice.recv.push(part, request.recv!.byteOffset + offset, packed, bytes);
        }
        if (plain) this.flags |= side === 'send' ? GATED : GATED | resultFlag(plain);
        start += bytes;
      });
    }
  }

  stageIn(limit: number): void {
    const { recv } = this.onHost;
    for (let at = this.copied.recv; recv[at]?.part < limit; at++) recv[at].plain.check();
    this.copyUpTo('send', limit, (plain, packed) => copyBytes(packed, plain));
  }

  stageOut(limit: number): void {
    this.copyUpTo('recv', limit, copyBytes);
  }

  release(): void {
    this.memory.release();
  }

  private copyUpTo(side: 'send' | 'recv', limit: number, copy: (plain: Uint8Array, packed: Uint8Array) => void): void {
    const copies = this.onHost[side];
    while (copies[this.copied[side]]?.part < limit) {
      const { plain, offset, packed } = copies[this.copied[side]++];
      copy(plain.bytes(offset, packed.length), packed);
    }
  }
}

/** Holds one part's place among the ops. The calls that need the part run next, so its result must be out by then. */
class Gate extends Work {
  constructor(private readonly bundle: CallWork) {
    const outcome = new Outcome();
    super(outcome, false);
    outcome.promise.catch(ignore);
  }

  override done(time: number): void {
    this.bundle.stageOut();
    super.done(time);
  }
}

export class BundleWork {
  private readonly known: KnownSpec;
  private readonly stager: BundleStager;
  private readonly work: CallWork;
  private readonly ends: number[];
  private readonly cuts: number[] = [];
  private readonly gates: BundleSpec['gates'] = [];
  private parts = 0;
  /** The index in the group of the first part since the last cut. */
  private leader = Infinity;

  /** Takes the bundle's memory, which may throw. Nothing is queued yet. */
  constructor(private readonly requests: readonly Request[]) {
    const [{ member, known, explicit }] = requests;
    const { kind, dtype, op, root, algorithm } = known.spec;
    const counts = requests.map((request) => request.known.spec.counts as number);
    const sizes = counts.every((count) => count === counts[0]) ? `of ${counts[0]}` : `(digest ${fingerprint(counts)})`;
    const outcome = {
      promise: requests[0].outcome.promise,
      resolve: (): void => requests.forEach((request) => request.outcome.resolve()),
      reject: (error: unknown): void => requests.forEach((request) => request.outcome.reject(error)),
    };
    const allocations = requests.flatMap((request) => request.allocations);
    let end = 0;
    this.ends = counts.map((count) => (end += count));
    this.known = evenSpec(
      member,
      kind as Pattern,
      dtype,
      op,
      root,
      end,
      algorithm,
      `of ${counts.length} calls ${sizes}`,
    );
    this.stager = new BundleStager(requests, end * elementBytesOf(dtype));
    this.work = new CallWork(member, outcome, explicit, allocations, this.stager);
  }

  /**
   * Takes the next part, which is call `index` of the group. Fusing moves a part forward to where its round begins, and
   * it may not move past `lastNeeded`, the last call that it waits for.
   */
  addPart(index: number, lastNeeded: number): void {
    if (this.leader <= lastNeeded) this.cuts.push(this.parts);
    if (this.leader <= lastNeeded || this.parts === 0) this.leader = index;
    this.parts++;
  }

  /** Queues an op that stands for the part just added, and gives its id. */
  addGate(stream: Stream): number {
    const gate = new Gate(this.work);
    gate.submit(stream, { type: 'gate' });
    this.gates.push({ part: this.parts - 1, id: gate.id });
    return gate.id;
  }

  submit(stream: Stream): void {
    const { ends, cuts, gates, stager } = this;
    const [before, after] = [Float64Array.from(stager.onDevice.send), Float64Array.from(stager.onDevice.recv)];
    const timeoutMs = this.requests.reduce((least, request) => Math.min(least, request.timeoutMs), Infinity);
    stream.queue.tell('bundle', { ends, before, after, cuts, gates } satisfies BundleSpec);
    this.work.post(stream, this.known, 0, 0, timeoutMs);
  }

  release(): void {
    this.stager.release();
  }
}
