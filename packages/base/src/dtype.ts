// The element types and the reduce ops, and the typed array that holds each type.
import { check, oneOf } from './checks.js';
import { badArgument } from './errors.js';
import { show } from './text.js';

/** The class of array that holds each type. */
export interface ArrayOf {
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  uint64: BigUint64Array;
  fp32: Float32Array;
  fp64: Float64Array;
  fp16: Uint16Array;
  bf16: Uint16Array;
}

export type DType = keyof ArrayOf;
export type TypedArray = ArrayOf[DType] | Uint8ClampedArray;

interface ArrayClass<T> {
  new (buffer: ArrayBufferLike, byteOffset: number, length: number): T;
  new (length: number): T;
  readonly BYTES_PER_ELEMENT: number;
  readonly name: string;
}

// The kernels know the types by their order here.
export const ARRAY_CLASSES: { readonly [D in DType]: ArrayClass<ArrayOf[D]> } = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  fp32: Float32Array,
  fp64: Float64Array,
  fp16: Uint16Array,
  bf16: Uint16Array,
};

export const DTYPES = Object.keys(ARRAY_CLASSES) as readonly DType[];

/** Other tools' names, which flags and files may use too. */
export const DTYPE_ALIASES: Readonly<Record<string, DType>> = {
  bfp16: 'bf16',
  bfloat16: 'bf16',
  half: 'fp16',
  float: 'fp32',
  double: 'fp64',
};

const BITWISE_OPS = ['band', 'bor', 'bxor'] as const;
// The kernels know the ops by their order too.
export const OPS = ['sum', 'prod', 'max', 'min', 'avg', ...BITWISE_OPS] as const;
export type ReduceOp = (typeof OPS)[number];

export const elementBytesOf = (dtype: DType): number => ARRAY_CLASSES[dtype].BYTES_PER_ELEMENT;

export type Half = 'fp16' | 'bf16';

export const isHalf = (dtype: DType): dtype is Half => dtype === 'fp16' || dtype === 'bf16';

export const isInteger = (dtype: DType): boolean => dtype.includes('int');

/** Whether the terms of a mean must be summed in a wider type, as their own would overflow where the mean does not. */
export const needsWideSum = (op: ReduceOp, dtype: DType): boolean =>
  op === 'avg' && (isInteger(dtype) || isHalf(dtype));

export function checkOpFits(what: string, op: ReduceOp, dtype: DType): void {
  const isBitwise = (BITWISE_OPS as readonly ReduceOp[]).includes(op);
  if (isBitwise && !isInteger(dtype)) throw badArgument(`${what}: op ${op} is for integers, and not for ${dtype}`);
}

const DTYPE = oneOf(DTYPES);

export function checkDtype(dtype: unknown, what: string): asserts dtype is DType {
  check(`${what}: dtype`, dtype, DTYPE);
}

// By name, so that an array from another realm, such as a test runner's, is known too.
const BY_CLASS = new Map<string, DType>([
  ...DTYPES.filter((dtype) => !isHalf(dtype)).map((dtype): [string, DType] => [ARRAY_CLASSES[dtype].name, dtype]),
  ['Uint8ClampedArray', 'uint8'],
  ['Float16Array', 'fp16'],
]);

/** The type that an array's class stands for; undefined if it is no typed array. */
export const dtypeOf = (array: unknown): DType | undefined =>
  ArrayBuffer.isView(array) ? BY_CLASS.get((array as TypedArray)[Symbol.toStringTag]) : undefined;

export const bytesIn = (array: ArrayBufferView): Uint8Array =>
  new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

/** The same memory as another type. */
export function view<D extends DType>(buffer: ArrayBufferView, dtype: D): ArrayOf[D] {
  checkDtype(dtype, 'view');
  if (!ArrayBuffer.isView(buffer)) throw badArgument(`view: ${show(buffer)} is not a typed array`);
  const size = elementBytesOf(dtype);
  if (buffer.byteOffset % size !== 0)
    throw badArgument(`view: the buffer is not aligned to the ${size} bytes of ${dtype}`);
  return new ARRAY_CLASSES[dtype](buffer.buffer, buffer.byteOffset, Math.floor(buffer.byteLength / size));
}
