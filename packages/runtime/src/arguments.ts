// Checks of single arguments. Each throws an error that names the call and the value.
import { badArgument, show } from '@hccl/base';
import {
  ARRAY_CLASSES,
  checkAttached,
  checkDtype,
  type DType,
  dtypeOf,
  isHalf,
  OPS,
  type ReduceOp,
  type TypedArray,
} from '@hccl/device';
import type { Layout } from '@hccl/engine';
import type { Counts } from './options.js';

export function typeOf(what: string, name: string, array: unknown, given: DType | undefined): DType {
  const own = dtypeOf(array);
  if (own === undefined)
    throw badArgument(`${what}: ${name} is ${show(array)}, but must be a typed array such as a Float32Array`);
  checkAttached(what, name, array as TypedArray);
  if (given === undefined || given === own) return own;
  checkDtype(given, what);
  if (isHalf(given) && own === 'uint16') return given;
  throw badArgument(`${what}: dtype ${given} needs a ${ARRAY_CLASSES[given].name}, but ${name} holds ${own}`);
}

export function rankArgument(what: string, name: string, rank: unknown, size: number): number {
  if (Number.isInteger(rank) && (rank as number) >= 0 && (rank as number) < size) return rank as number;
  throw badArgument(`${what}: ${name} is ${show(rank)}, but must be a rank from 0 to ${size - 1}`);
}

export function opArgument(what: string, op: ReduceOp = 'sum'): ReduceOp {
  if (OPS.includes(op)) return op;
  throw badArgument(`${what}: op is ${show(op)}, but must be one of ${OPS.join(', ')}`);
}

export function timeoutArgument(what: string, timeoutMs: unknown, fallback: number): number {
  if (timeoutMs === undefined) return fallback;
  if (typeof timeoutMs === 'number' && timeoutMs >= 0) return timeoutMs || Infinity;
  throw badArgument(`${what}: timeoutMs is ${show(timeoutMs)}, but must be a number from 0, where 0 is never`);
}

export function countsArgument(what: string, name: string, counts: Counts | undefined, size: number): number[] {
  if ((!Array.isArray(counts) && !dtypeOf(counts)) || counts!.length !== size) {
    throw badArgument(`${what}: ${name} is ${show(counts)}, but must list ${size} numbers, one for each rank`);
  }
  return Array.from(counts!, (item, i) => {
    const value = typeof item === 'bigint' ? Number(item) : item;
    if (Number.isSafeInteger(value) && value >= 0) return value;
    throw badArgument(`${what}: ${name}[${i}] is ${show(item)}, but must be a whole number`);
  });
}

export function packed(counts: readonly number[]): Layout {
  let end = 0;
  return { counts, displs: counts.map((count) => (end += count) - count) };
}

export function checkInside(what: string, name: string, { counts, displs }: Layout, array: TypedArray): void {
  const block = counts.findIndex((count, i) => count > 0 && displs[i] + count > array.length);
  if (block < 0) return;
  throw badArgument(
    `${what}: block ${block} is ${counts[block]} elements at ${displs[block]}, but ${name} has only ${array.length}`,
  );
}

export function checkDisjoint(what: string, name: string, { counts, displs }: Layout): void {
  const order = [...counts.keys()].filter((block) => counts[block] > 0).sort((a, b) => displs[a] - displs[b]);
  const at = order.findIndex((block, i) => i > 0 && displs[block] < displs[order[i - 1]] + counts[order[i - 1]]);
  if (at > 0) throw badArgument(`${what}: blocks ${order[at - 1]} and ${order[at]} overlap in ${name}`);
}

export const overlap = (a: ArrayBufferView, b: ArrayBufferView): boolean =>
  a.buffer === b.buffer &&
  Math.max(a.byteOffset, b.byteOffset) < Math.min(a.byteOffset + a.byteLength, b.byteOffset + b.byteLength);
