// The bytes that a call reads, and those that it changes.
import type { TypedArray } from '@hccl/base';
import { type Access, type CallSpec, type Extent, isCollective, type Layout, overlap } from '@hccl/device';
import { traitsOf } from '@hccl/schedule';
import type { CachedSpec } from '../spec-cache.js';

/** The parts of a call that say which memory it uses. */
export interface Operands {
  cached: CachedSpec;
  send: TypedArray | undefined;
  recv: TypedArray | undefined;
  objects?: object;
}

export const reduces = ({ kind }: CallSpec): boolean =>
  kind === 'scan' || (isCollective(kind) && traitsOf(kind).reduces);

function blocksIn(array: TypedArray | undefined, { counts, displs }: Layout): Extent[] {
  if (!array) return [];
  const { buffer, byteOffset, BYTES_PER_ELEMENT } = array;
  const at = (element: number): number => byteOffset + element * BYTES_PER_ELEMENT;
  return counts.flatMap((count, i) => (count > 0 ? { buffer, start: at(displs[i]), end: at(displs[i] + count) } : []));
}

export function accessOf({ send, recv, cached: { spec }, objects }: Operands): Access {
  if (objects) return { reads: [], writes: [] };
  const reads = blocksIn(send, spec.send);
  const outputs = blocksIn(recv, spec.recv);
  if (reduces(spec) || spec.kind.startsWith('allToAll')) return { reads, writes: outputs };
  // A block that is only moved, and lies in place already, stays as it is.
  return { reads, writes: outputs.filter((output) => !reads.some((input) => overlap(input, output))) };
}

export function accessOfAll(calls: readonly Operands[]): Access {
  const all = calls.map(accessOf);
  return { reads: all.flatMap(({ reads }) => reads), writes: all.flatMap(({ writes }) => writes) };
}
