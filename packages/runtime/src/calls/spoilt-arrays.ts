// A call that fails may leave its output half written, and a retry in place would then add the same terms twice. So
// such an array is poisoned, and a call that reads any of it before the program has written it again is refused.
// Nothing in here runs until a call has failed.
import { createHash } from 'node:crypto';
import { MIB } from '@hccl/base';
import { type Extent, overlap } from '@hccl/device';
import { accessOf, accessOfAll, type Operands, reduces } from './access.js';
import { bytesOf, holdsPoison, poison } from './poison.js';

/** A hash takes less than 2 GiB at a time. */
const PIECE_BYTES = 256 * MIB;
const IDEMPOTENT_OPS = ['max', 'min', 'band', 'bor'];

interface Spoilt {
  /** Weak, so as not to keep the program's memory alive. */
  buffer: WeakRef<ArrayBufferLike>;
  ranges: Omit<Extent, 'buffer'>[];
  /** Set, in place of poison, if it holds a whole result, which only the same reduction must not be applied to again. */
  digest: string | undefined;
}

function digestOf(extents: readonly Extent[]): string {
  const hash = createHash('sha256');
  for (const bytes of extents.map(bytesOf))
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) hash.update(bytes.subarray(at, at + PIECE_BYTES));
  return hash.digest('base64');
}

function extentsOf({ buffer: reference, ranges }: Spoilt): Extent[] {
  const buffer = reference.deref();
  return buffer ? ranges.map((range) => ({ ...range, buffer })) : [];
}

const rangesOf = (extents: readonly Extent[]): Spoilt['ranges'] => extents.map(({ start, end }) => ({ start, end }));

const intersection = (some: readonly Extent[], others: readonly Extent[]): Extent[] =>
  some.flatMap((one) =>
    others
      .filter((other) => overlap(one, other))
      .map(({ start, end }) => ({ ...one, start: Math.max(start, one.start), end: Math.min(end, one.end) })),
  );

function difference(some: readonly Extent[], others: readonly Extent[]): readonly Extent[] {
  const around = (one: Extent, hole: Extent): Extent[] =>
    [
      { ...one, end: hole.start },
      { ...one, start: hole.end },
    ].filter(({ start, end }) => start < end);
  return others.reduce((rest, hole) => rest.flatMap((one) => (overlap(one, hole) ? around(one, hole) : one)), some);
}

/** Whether making it twice gives another result than making it once. */
function accumulates(call: Operands): boolean {
  const { spec } = call.cached;
  const { reads, writes } = accessOf(call);
  return reduces(spec) && !IDEMPOTENT_OPS.includes(spec.op) && intersection(reads, writes).length > 0;
}

export class SpoiltArrays {
  private readonly all = new Set<Spoilt>();

  /** The call has failed, after it had begun to write its output. */
  onHalfWritten(call: Operands): void {
    const { writes } = accessOf(call);
    if (writes.length === 0) return;
    writes.forEach(poison);
    this.add(writes, undefined);
  }

  /** The call has its result, but its group has failed, and the program may make the whole group again. */
  onDoneInVain(call: Operands): void {
    if (!accumulates(call)) return;
    const { writes } = accessOf(call);
    // Zeros come to no harm, and could not be told from zeros that the program has restored.
    if (writes.some((extent) => bytesOf(extent).some((byte) => byte !== 0))) this.add(writes, digestOf(writes));
  }

  /**
   * Undefined if a call reads nothing that was spoilt, but for what the `earlier` calls of its group write. Otherwise a
   * test of whether it still is, which must wait for the call's turn, as work ahead of it may write the array.
   */
  testFor(call: Operands, earlier?: readonly Operands[]): (() => boolean) | undefined {
    return this.all.size === 0 ? undefined : this.findTest(call, earlier ?? []);
  }

  private findTest(call: Operands, earlier: readonly Operands[]): (() => boolean) | undefined {
    const reads = difference(accessOf(call).reads, accessOfAll(earlier).writes);
    const suspects = [...this.all].filter((spoilt) => {
      const extents = extentsOf(spoilt);
      if (extents.length === 0) this.all.delete(spoilt);
      return intersection(extents, reads).length > 0 && (spoilt.digest === undefined || accumulates(call));
    });
    return suspects.length > 0 ? (): boolean => suspects.some((spoilt) => this.isStill(spoilt, reads)) : undefined;
  }

  private add(extents: readonly Extent[], digest: string | undefined): void {
    this.all.add({ buffer: new WeakRef(extents[0].buffer), ranges: rangesOf(extents), digest });
  }

  /** What has been written again is forgotten, so that later calls need no test. */
  private isStill(spoilt: Spoilt, reads: readonly Extent[]): boolean {
    const extents = extentsOf(spoilt);
    const isWhole = spoilt.digest !== undefined;
    if (isWhole ? digestOf(extents) === spoilt.digest : intersection(extents, reads).some(holdsPoison)) return true;
    spoilt.ranges = isWhole ? [] : rangesOf(difference(extents, reads));
    return false;
  }
}
