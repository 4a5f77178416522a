// Where the blocks of a call lie in its buffers, and whether they may lie there.
import { badArgument, runningTotals, type TypedArray } from '@hccl/base';
import { type CallSpec, extentOf, type Layout, overlap } from '@hccl/device';

export const NO_BLOCKS: Layout = { counts: [], displs: [] };

/** Blocks that lie end to end. */
export function packedLayout(counts: readonly number[]): Layout {
  return { counts, displs: runningTotals(counts).map((end, i) => end - counts[i]) };
}

export function checkInside(what: string, name: string, { counts, displs }: Layout, array: TypedArray): void {
  const block = counts.findIndex((count, i) => count > 0 && displs[i] + count > array.length);
  if (block < 0) return;
  throw badArgument(
    `${what}: block ${block} is ${counts[block]} elements at ${displs[block]}, but ${name} has only ${array.length}`,
  );
}

export function checkDisjoint(what: string, name: string, { counts, displs }: Layout): void {
  const blocks = [...counts.keys()].filter((block) => counts[block] > 0).sort((a, b) => displs[a] - displs[b]);
  for (let i = 1; i < blocks.length; i++) {
    const [before, block] = [blocks[i - 1], blocks[i]];
    if (displs[block] < displs[before] + counts[before])
      throw badArgument(`${what}: blocks ${before} and ${block} overlap in ${name}`);
  }
}

/** Where a rank's own block begins in a buffer, in bytes. */
function ownBlockAt(rank: number, array: TypedArray, { displs }: Layout): number {
  return array.byteOffset + displs[displs.length > 1 ? rank : 0] * array.BYTES_PER_ELEMENT;
}

/** Buffers may overlap only in place: the smaller is then this rank's own block of the larger. */
export function checkOverlap(rank: number, spec: CallSpec, send: TypedArray, recv: TypedArray): void {
  const { kind } = spec;
  if (!overlap(extentOf(send), extentOf(recv))) return;
  if (kind === 'allToAll' || kind === 'allToAllV')
    throw badArgument(`${kind}: send and recv overlap, and an all-to-all cannot run in place`);
  if (ownBlockAt(rank, send, spec.send) !== ownBlockAt(rank, recv, spec.recv)) {
    const meaning = "in place means the same array, or this rank's own block of the larger one";
    throw badArgument(`${kind}: send and recv overlap; ${meaning}`);
  }
  checkDisjoint(kind, 'send', spec.send);
}
