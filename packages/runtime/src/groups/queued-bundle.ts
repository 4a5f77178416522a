// Queues a bundle: several small calls of a group, which are its parts, as one call.
import { Deferred, elementBytesOf, type ErrorRecord, fingerprint, ignore, runningTotals, sum } from '@hccl/base';
import { type Access, type Aftermath, type BundleSpec, QueuedOp, type Settlement, type Stream } from '@hccl/device';
import type { Pattern } from '@hccl/schedule';
import { accessOf, accessOfAll } from '../calls/access.js';
import type { Call } from '../calls/call.js';
import { QueuedCall } from '../calls/queued-call.js';
import { evenSpec } from '../calls/specs.js';
import { Veto } from '../calls/veto.js';
import type { CachedSpec } from '../spec-cache.js';
import { BundleStager } from './bundle-stager.js';

/** Holds one part's place among the ops. The calls that need the part run next, so its result must be out by then. */
class Gate extends QueuedOp {
  constructor(
    private readonly part: Call,
    private readonly stageOut: () => void,
  ) {
    const deferred = new Deferred();
    super(deferred, false);
    deferred.promise.catch(ignore);
  }

  override access(): Access {
    return accessOf(this.part);
  }

  override onDone(time: number): void {
    this.stageOut();
    super.onDone(time);
  }
}

/** The call that a bundle runs as. */
class FusedCall extends QueuedCall {
  /** Until it fails, it answers only for the parts with no gate. The others have their own places in the group's order. */
  constructor(
    private readonly parts: readonly Call[],
    private answersFor: readonly Call[],
    stager: BundleStager,
  ) {
    super(
      parts[0],
      stager,
      settlingAll(parts),
      parts.flatMap(({ allocations }) => allocations),
    );
  }

  override access(): Access {
    return accessOfAll(this.answersFor);
  }

  override onFailed(record: ErrorRecord, isSticky: boolean, aftermath?: Aftermath): void {
    this.answersFor = this.parts;
    super.onFailed(record, isSticky, aftermath);
  }

  /** A bundle runs in memory of its own, so each part has either its whole result or none. */
  protected override noteSpoilt({ partsDone }: Aftermath): void {
    const { partsWritten } = this.stager!;
    const done = this.parts.filter(({ plainRecv }, part) => part < (plainRecv ? partsWritten : partsDone));
    for (const call of done) this.comm.world.host.spoilt.onDoneInVain(call);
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
  private readonly gated = new Set<Call>();
  /** For the parts whose input may be spoilt. */
  private readonly tests: (() => boolean)[] = [];
  private queued: FusedCall | undefined;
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
  addPart(index: number, lastNeeded: number, earlier: readonly Call[]): void {
    const needsCut = this.firstOfRound <= lastNeeded;
    if (needsCut) this.cuts.push(this.partsAdded);
    if (needsCut || this.partsAdded === 0) this.firstOfRound = index;
    const part = this.parts[this.partsAdded++];
    const test = part.comm.world.host.spoilt.testFor(part, earlier);
    if (test) this.tests.push(test);
  }

  /** Queues an op that stands for the part just added, and gives its id. */
  addGate(needs: readonly number[] | undefined): number {
    const part = this.parts[this.partsAdded - 1];
    const stream = part.comm.device.createStream();
    stream.needs = needs;
    const { id } = new Gate(part, () => this.queued?.stageOut()).submit(stream, { type: 'gate' });
    this.gates.push({ part: this.partsAdded - 1, id });
    this.gated.add(part);
    return id;
  }

  submit(stream: Stream): void {
    const { parts, ends, cuts, gates, stager, tests } = this;
    const [{ comm }] = parts;
    const { send, recv, flags, deviceCopies } = stager;
    const before = Float64Array.from(deviceCopies.send);
    const after = Float64Array.from(deviceCopies.recv);
    const bundle = { ends, before, after, cuts, gates };
    const timeoutMs = parts.reduce((least, part) => Math.min(least, part.timeoutMs), Infinity);
    const spec = comm.specs.idOf(comm.skipped.specFor(this.cached, 0));
    if (tests.length > 0) Veto.queue(comm, stream, () => tests.some((isSpoilt) => isSpoilt()));
    this.queued = new FusedCall(
      parts,
      parts.filter((part) => !this.gated.has(part)),
      stager,
    );
    this.queued.submit(stream, { type: 'bundle', bundle, spec, send, recv, timeoutMs, flags, tag: 0 });
  }

  release(): void {
    this.stager.release();
  }
}
