// A call that fails may leave its output half written, and a retry in place would then add the same terms twice. So
// such an array is remembered by its digest, and a call that reads it before the program has written it is refused.
// Nothing in here runs until a call has failed.
import { createHash } from 'node:crypto';
import { MIB } from '@hccl/base';
import { type Extent, overlap } from '@hccl/device';
import { accessOf, type Operands, reduces } from './access.js';

/**
 * Goes over the first bytes of a spoilt array, and is a NaN in every type of float. Without it, the array could look
 * the same after the program has restored it, as when all its terms were zero.
 */
const MARK = Buffer.from('f5fff5fff5fff5ff', 'hex');
/** A hash takes less than 2 GiB at a time. */
const PIECE_BYTES = 256 * MIB;
const IDEMPOTENT_OPS = ['max', 'min', 'band', 'bor'];

interface Spoilt {
  /** It must not keep the program's memory alive. */
  buffer: WeakRef<ArrayBufferLike>;
  ranges: Omit<Extent, 'buffer'>[];
  digest: string;
  /** Set if it holds a whole result, which only the same reduction must not be applied to again. */
  isWhole: boolean;
}

/** A buffer may have been detached or shrunk. */
const bytesOf = ({ buffer, start, end }: Extent): Buffer =>
  end <= buffer.byteLength ? Buffer.from(buffer, start, end - start) : Buffer.alloc(0);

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

const anyOverlap = (some: readonly Extent[], others: readonly Extent[]): boolean =>
  some.some((one) => others.some((other) => overlap(one, other)));

/** Whether making it twice gives another result than making it once. */
function accumulates(call: Operands): boolean {
  const { spec } = call.cached;
  const { reads, writes } = accessOf(call);
  return reduces(spec) && !IDEMPOTENT_OPS.includes(spec.op) && anyOverlap(reads, writes);
}

export class SpoiltArrays {
  private readonly all = new Set<Spoilt>();

  /** The call has failed, after it had begun to write its output. */
  onHalfWritten(call: Operands): void {
    const { writes } = accessOf(call);
    if (writes.length === 0) return;
    MARK.copy(bytesOf(writes[0]));
    this.add(writes, false);
  }

  /** The call has its result, but its group has failed, and the program may make the whole group again. */
  onDoneInVain(call: Operands): void {
    if (!accumulates(call)) return;
    const { writes } = accessOf(call);
    // Zeros come to no harm, and could not be told from zeros that the program has restored.
    if (writes.some((extent) => bytesOf(extent).some((byte) => byte !== 0))) this.add(writes, true);
  }

  /** Whether a call needs `isInputSpoilt`, which must wait for its turn: work ahead of it may write the array. */
  mayAffect(call: Operands): boolean {
    return this.all.size > 0 && this.readBy(call).length > 0;
  }

  isInputSpoilt(call: Operands): boolean {
    return this.readBy(call).some((spoilt) => {
      const isUntouched = digestOf(extentsOf(spoilt)) === spoilt.digest;
      if (!isUntouched) this.all.delete(spoilt);
      return isUntouched;
    });
  }

  private add(extents: readonly Extent[], isWhole: boolean): void {
    const ranges = extents.map(({ start, end }) => ({ start, end }));
    this.all.add({ buffer: new WeakRef(extents[0].buffer), ranges, digest: digestOf(extents), isWhole });
  }

  private readBy(call: Operands): Spoilt[] {
    const { reads } = accessOf(call);
    return [...this.all].filter((spoilt) => {
      const extents = extentsOf(spoilt);
      if (extents.length === 0) this.all.delete(spoilt);
      return anyOverlap(extents, reads) && (!spoilt.isWhole || accumulates(call));
    });
  }
}
