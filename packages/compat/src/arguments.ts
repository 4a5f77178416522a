// C-style arguments as the runtime's own, with HCCL's error codes.
import {
  ARRAY_CLASSES,
  type ArrayOf,
  badArgument,
  type DType,
  elementBytesOf,
  HcclError,
  type ReduceOp,
  show,
  type TypedArray,
  view as reinterpret,
} from '@hccl/base';
import { checkHalfType, keepHalfType } from '@hccl/device';

/** Counts and ranks may be bigints, as C's are 64 bits wide. */
export type Count = number | bigint;
export type Pointer = ArrayBufferView | null | undefined;

const MAX_COUNT = 0x7ffffffff;
const DTYPES: DType[] = [
  'int8',
  'int16',
  'int32',
  'fp16',
  'fp32',
  'int64',
  'uint64',
  'uint8',
  'uint16',
  'uint32',
  'fp64',
  'bf16',
];
const OPS: ReduceOp[] = ['sum', 'prod', 'max', 'min'];

export function present<T>(what: string, name: string, value: T | null | undefined): T {
  if (value === null || value === undefined)
    throw new HcclError('HCCL_E_PTR', `${what}: ${name} is null`, { diagnostic: 'EI0003' });
  return value;
}

export function countOf(what: string, name: string, count: Count): number {
  const value = typeof count === 'bigint' ? Number(count) : count;
  if (Number.isInteger(value) && value >= 0 && value <= MAX_COUNT) return value;
  throw badArgument(`${what}: ${name} is ${show(count)}, but must be a whole number up to 0x7FFFFFFFF`);
}

export function countsOf(what: string, name: string, counts: ArrayLike<Count> | null, length: number): number[] {
  if (!(present(what, name, counts).length >= length))
    throw badArgument(`${what}: ${name} is ${show(counts)}, but must list ${length} numbers`);
  return Array.from({ length }, (_, i) => countOf(what, `${name}[${i}]`, counts![i]));
}

function supported<T>(what: string, name: string, table: T[], value: number): T {
  if (typeof value === 'number' && table[value]) return table[value];
  throw new HcclError(
    'HCCL_E_NOT_SUPPORT',
    `${what}: ${name} ${show(value)} is not supported; 0 to ${table.length - 1} are`,
    { diagnostic: 'EI0003' },
  );
}

export const dtypeOf = (what: string, dataType: number): DType => supported(what, 'dataType', DTYPES, dataType);
export const opOf = (what: string, op: number): ReduceOp => supported(what, 'op', OPS, op);

/** The same memory as another type, which the array then keeps. */
export function view<D extends DType>(buffer: ArrayBufferView, dtype: D): ArrayOf[D] {
  const array = reinterpret(buffer, dtype);
  keepHalfType(array, dtype);
  return array;
}

/** The first `count` elements at a pointer. With a count of 0 it may be null, as in HCCL. */
export function elements(what: string, name: string, pointer: Pointer, dtype: DType, count: number): TypedArray {
  if (count === 0) return new ARRAY_CLASSES[dtype](0);
  const buffer = present(what, name, pointer);
  const bytes = count * elementBytesOf(dtype);
  if (!ArrayBuffer.isView(buffer)) throw badArgument(`${what}: ${name} is ${show(buffer)}, not a buffer`);
  if (buffer.byteLength < bytes)
    throw badArgument(`${what}: ${name} has ${buffer.byteLength} bytes, but ${count} of ${dtype} need ${bytes}`);
  checkHalfType(what, name, buffer, dtype);
  return reinterpret(buffer, dtype).subarray(0, count);
}
