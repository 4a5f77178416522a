// Small calls of a group become one call on their blocks laid end to end. Every rank must bundle alike, so only
// collectives in which all ranks have both buffers are fused.
import { fingerprint, firstIndex, groupBy, obtain, roundBytesOf, sum } from '@hccl/cluster';
import { copyBytes, elementBytesOf, type Stream, type TypedArray } from '@hccl/device';
import { type Pattern, widthOf } from '@hccl/schedule';
import { GATED } from '../spec.js';
import { Borrowed, CallWork, isPlain, type Stager } from './call-work.js';
import type { Member } from './member.js';
import type { Request } from './requests.js';
import { evenSpec } from './specs.js';

const FUSABLE = new Set(['allReduce', 'broadcast', 'allGather', 'reduceScatter', 'allToAll']);
const SMALL_BYTES = 128 * 1024;
const BUNDLE_BYTES = 8 * 2 ** 20;

const bytesOf = ({ known: { spec }, member }: Request): number =>
  (spec.counts as number) * elementBytesOf(spec.dtype) * widthOf(spec.kind as Pattern, member.size);

/** The bundles of one communicator that later calls may still join, and the memory that they use. */
class OpenBundles {
  private readonly bundles = new Map<Stream, Map<string, { requests: Request[]; bytes: number }>>();
  private readonly used = new Map<ArrayBufferLike, { start: number; end: number }[]>();
  private last: { spec: object; key: string } | undefined;

  /** Gives a new bundle if the call has begun one. */
  add(request: Request): Request[] | undefined {
    const { spec } = request.known;
    const bytes = FUSABLE.has(spec.kind) ? bytesOf(request) : Infinity;
    const { send, recv } = request;
    const arrays = send && send !== recv ? [send, recv!] : [recv!];
    // A call that uses an earlier one's memory must come after it, and so must all that follow.
    if (bytes > SMALL_BYTES || arrays.some((array) => this.isUsed(array))) {
      this.bundles.clear();
      this.used.clear();
    }
    if (bytes > SMALL_BYTES) return [request];
    for (const array of arrays) this.use(array);
    if (this.last?.spec !== spec)
      this.last = { spec, key: `${spec.kind} ${spec.dtype} ${spec.op} ${spec.root} ${spec.algorithm}` };
    const open = obtain(this.bundles, request.stream, () => new Map());
    const bundle = open.get(this.last.key);
    if (bundle && bundle.bytes + bytes <= Math.min(BUNDLE_BYTES, roundBytesOf(request.member.world.settings))) {
      bundle.requests.push(request);
      bundle.bytes += bytes;
      return undefined;
    }
    const requests = [request];
    open.set(this.last.key, { requests, bytes });
    return requests;
  }

  private isUsed({ buffer, byteOffset, byteLength }: TypedArray): boolean {
    const spans = this.used.get(buffer);
    return (
      spans !== undefined &&
      byteLength > 0 &&
      spans[firstIndex(spans, ({ end }) => end > byteOffset)]?.start < byteOffset + byteLength
    );
  }

  /** Spans stay sorted and apart: one that overlaps others, as in place, swallows them. */
  private use({ buffer, byteOffset: start, byteLength }: TypedArray): void {
    const spans = obtain(this.used, buffer, () => []);
    const span = { start, end: start + byteLength };
    const at = firstIndex(spans, ({ end }) => end > start);
    const swallowed = at < spans.length && spans[at].start < span.end ? spans[at] : undefined;
    if (byteLength > 0)
      spans.splice(
        at,
        swallowed ? 1 : 0,
        swallowed ? { start: Math.min(start, swallowed.start), end: Math.max(span.end, swallowed.end) } : span,
      );
  }
}

/** The calls of a group as units, in the order of each unit's first call. */
export function bundle(requests: readonly Request[]): Request[][] {
  const byMember = new Map<Member, OpenBundles>();
  const units: Request[][] = [];
  const reductions = requests.filter(({ member, known }) => member.bundleEnds && known.spec.kind === 'allReduce');
  const ends = new Set(
    groupBy(reductions, ({ member }) => member).flatMap((own) =>
      own[0].member.bundleEnds!(own.map(bytesOf)).map((i) => own[i]),
    ),
  );
  for (const request of requests) {
    const { kind } = request.known.spec;
    const unit =
      kind === 'send' || kind === 'recv'
        ? [request]
        : obtain(byMember, request.member, () => new OpenBundles()).add(request);
    if (unit) units.push(unit);
    if (ends.has(request)) byMember.delete(request.member);
  }
  return units;
}

/** Packs a bundle's buffers: the device thread copies those in device memory, and the host the plain ones. */
class BundleStager implements Stager {
  readonly flags: number;
  readonly send: number;
  readonly recv: number;
  readonly onDevice = { send: [] as number[], recv: [] as number[] };
  private readonly onHost = { send: [] as [Uint8Array, Uint8Array][], recv: [] as [Uint8Array, Uint8Array][] };
  private readonly memory: Borrowed;

  constructor(requests: readonly Request[], blockBytes: number) {
    const [{ member, known }] = requests;
    const { device } = member.world;
    const blocks = { send: known.spec.send.counts.length, recv: known.spec.recv.counts.length };
    const inPlace = known.spec.kind === 'allReduce' || known.spec.kind === 'broadcast';
    this.memory = new Borrowed(device, blockBytes * (inPlace ? 1 : blocks.send + blocks.recv));
    this.send = this.memory.take();
    this.recv = this.send + (inPlace ? 0 : blocks.send * blockBytes);
    (['send', 'recv'] as const).forEach((side, s) => {
      let offset = this[side];
      for (const request of requests) {
        const array = request[side];
        const bytes = array ? array.byteLength / blocks[side] : 0;
        for (let block = 0; block < blocks[side] && bytes > 0; block++) {
          const [own, packed] = [array!.byteOffset + block * bytes, offset + block * blockBytes];
          if (!isPlain(array, request.allocations[s]))
            this.onDevice[side].push(s ? own : packed, s ? packed : own, bytes);
          else
            this.onHost[side].push([
              new Uint8Array(array!.buffer, own, bytes),
              new Uint8Array(device.buffer, packed, bytes),
            ]);
        }
        offset += bytes;
      }
    });
    this.flags = this.onHost.send.length + this.onHost.recv.length > 0 ? GATED : 0;
  }

  stageIn(): void {
    for (const [plain, packed] of this.onHost.send) copyBytes(packed, plain);
  }

  stageOut(): void {
    for (const [plain, packed] of this.onHost.recv) copyBytes(plain, packed);
  }

  release(): void {
    this.memory.release();
  }
}

/** Takes the memory for a bundle, which may throw, and gives the function that queues it. */
export function prepareBundle(requests: readonly Request[]): { queue(stream: Stream): void; release(): void } {
  const [{ member, known, explicit }] = requests;
  const { kind, dtype, op, root, algorithm } = known.spec;
  const counts = requests.map((request) => request.known.spec.counts as number);
  const sizes = counts.every((count) => count === counts[0]) ? `of ${counts[0]}` : `(digest ${fingerprint(counts)})`;
  const fused = evenSpec(
    member,
    kind as Pattern,
    dtype,
    op,
    root,
    sum(counts),
    algorithm,
    `of ${counts.length} calls ${sizes}`,
  );
  const stager = new BundleStager(requests, sum(counts) * elementBytesOf(dtype));
  const outcome = {
    promise: requests[0].outcome.promise,
    resolve: (): void => requests.forEach((request) => request.outcome.resolve()),
    reject: (error: unknown): void => requests.forEach((request) => request.outcome.reject(error)),
  };
  return {
    queue(stream) {
      const work = new CallWork(
        member,
        outcome,
        explicit,
        requests.flatMap((request) => request.allocations),
        stager,
      );
      stream.queue.tell('pack', {
        before: Float64Array.from(stager.onDevice.send),
        after: Float64Array.from(stager.onDevice.recv),
      });
      work.post(
        stream,
        fused,
        0,
        0,
        requests.reduce((least, request) => Math.min(least, request.timeoutMs), Infinity),
      );
    },
    release: () => stager.release(),
  };
}
