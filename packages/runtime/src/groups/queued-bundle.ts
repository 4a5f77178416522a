// Queues a bundle: several small calls of a group, which are its parts, as one call.
import { Deferred, fingerprint, ignore, runningTotals, sum } from '@hccl/base';
import { type BundleSpec, elementBytesOf, QueuedOp, type Settlement, type Stream } from '@hccl/device';
import type { Pattern } from '@hccl/schedule';
import type { Call } from '../calls/call.js';
import { QueuedCall } from '../calls/queued-call.js';
import { evenSpec } from '../calls/specs.js';
import type { CachedSpec } from '../spec-cache.js';
import { BundleStager } from './bundle-stager.js';

/** Holds one part's place among the ops. The calls that need the part run next, so its result must be out by then. */
class Gate extends QueuedOp {
  constructor(private readonly stageOut: () => void) {
    const deferred = new Deferred();
    super(deferred, false);
    deferred.promise.catch(ignore);
  }

  override onDone(time: number): void {
    this.stageOut();
    super.onDone(time);
  }
}

/** For the signature, so that ranks which group differently are told so. */
function describeParts(counts: number[]): string {
  const sizes = counts.every((count) => count === counts[0]) ? `of ${counts[0]}` : `(digest ${fingerprint(counts)})`;
  return `of ${counts.length} calls ${sizes}`;
}

function settlingAll(parts: readonly Call[]): Settlement {
  return {
    promise: parts[0].deferred.promise,
    resolve: () => parts.forEach(({ deferred }) => deferred.resolve(undefined)),
    reject: (error) => parts.forEach(({ deferred }) => deferred.reject(error)),
  };
}

export class QueuedBundle {
  private readonly cached: CachedSpec;
  private readonly stager: BundleStager;
  private readonly ends: number[];
  private readonly cuts: number[] = [];
  private readonly gates: BundleSpec['gates'] = [];
  private queued: QueuedCall | undefined;
  private partsAdded = 0;
  /** The index in the group of the first part since the last cut. */
  private firstOfRound = Infinity;

  /** Takes the bundle's memory, which may throw. Nothing is queued yet. */
  constructor(private readonly parts: readonly Call[]) {
    const [{ comm, cached }] = parts;
    const { kind, dtype, op, root, algorithm } = cached.spec;
    const counts = parts.map((part) => part.cached.spec.counts as number);
    const total = sum(counts);
    const fused = describeParts(counts);
    this.ends = runningTotals(counts);
    this.cached = evenSpec(comm, { kind: kind as Pattern, dtype, op, root, counts: total, algorithm, fused });
    this.stager = new BundleStager(parts, total * elementBytesOf(dtype));
  }

  /**
   * Takes the next part, which is call `index` of the group. Fusing moves a part forward to where its round begins, and
   * it may not move past `lastNeeded`, the last call that it waits for. If it would, a new round begins with it.
   */
  addPart(index: number, lastNeeded: number): void {
    const needsCut = this.firstOfRound <= lastNeeded;
    if (needsCut) this.cuts.push(this.partsAdded);
    if (needsCut || this.partsAdded === 0) this.firstOfRound = index;
    this.partsAdded++;
  }

  /** Queues an op that stands for the part just added, and gives its id. */
  addGate(needs: readonly number[] | undefined): number {
    const stream = this.parts[0].comm.device.createStream();
    stream.needs = needs;
    const { id } = new Gate(() => this.queued?.stageOut()).submit(stream, { type: 'gate' });
    this.gates.push({ part: this.partsAdded - 1, id });
    return id;
  }

  submit(stream: Stream): void {
    const { parts, ends, cuts, gates, stager } = this;
    const [{ comm, isStreamNamed }] = parts;
    const { send, recv, flags, deviceCopies } = stager;
    const before = Float64Array.from(deviceCopies.send);
    const after = Float64Array.from(deviceCopies.recv);
    const bundle = { ends, before, after, cuts, gates };
    const timeoutMs = parts.reduce((least, part) => Math.min(least, part.timeoutMs), Infinity);
    const allocations = parts.flatMap((part) => part.allocations);
    const spec = comm.specs.idOf(this.cached);
    this.queued = new QueuedCall(comm, settlingAll(parts), isStreamNamed, allocations, stager);
    this.queued.submit(stream, { type: 'bundle', bundle, spec, send, recv, timeoutMs, flags, tag: 0 });
  }

  release(): void {
    this.stager.release();
  }
}
