// Marks memory whose contents are worthless, so that any part of it can later be told from what the program has written.
import { MIB } from '@hccl/base';
import type { Extent } from '@hccl/device';

/** A NaN in every type of float, so that a copy of it is no number either. It lies at multiples of its length. */
const POISON = Buffer.from('93ffc57fa9fff67f', 'hex');
const WORD = POISON.length;
/** A search takes less than 2 GiB at a time. */
const PIECE_BYTES = 256 * MIB;

/** A buffer may have been detached or shrunk. */
export const bytesOf = ({ buffer, start, end }: Extent): Buffer =>
  end <= buffer.byteLength ? Buffer.from(buffer, start, end - start) : Buffer.alloc(0);

/** Zeros stay, except at the start, as a program need not write padding again. */
export function poison(extent: Extent): void {
  const bytes = bytesOf(extent);
  const { start } = extent;
  for (let from = 0; from < bytes.length;) {
    const to = Math.min(bytes.length, from + WORD - ((start + from) % WORD));
    let bits = from < WORD ? 1 : 0;
    for (let at = from; at < to; at++) bits |= bytes[at];
    if (bits !== 0) for (let at = from; at < to; at++) bytes[at] = POISON[(start + at) % WORD];
    from = to;
  }
}

export function holdsPoison(extent: Extent): boolean {
  const bytes = bytesOf(extent);
  const firstWord = (WORD - (extent.start % WORD)) % WORD;
  if (firstWord + WORD > bytes.length)
    return bytes.length > 0 && bytes.every((byte, at) => byte === POISON[(extent.start + at) % WORD]);
  for (let at = firstWord; at < bytes.length; at += PIECE_BYTES)
    if (bytes.subarray(at, at + PIECE_BYTES).includes(POISON)) return true;
  return false;
}
