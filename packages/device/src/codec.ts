// Converts between numbers and arrays of any dtype. JavaScript has no array for 16-bit floats, so they are done by hand.
import {
  ARRAY_CLASSES,
  type ArrayOf,
  badArgument,
  checkDtype,
  type DType,
  dtypeOf,
  isHalf,
  show,
  type TypedArray,
} from '@hccl/base';
import { checkHalfType, keepHalfType } from './half-types.js';

const MANTISSA_BITS = { fp16: 10, bf16: 7 };

/** Rounds straight from the double, to nearest even. Going through fp32 would round twice. */
function toHalf(value: number, mantissaBits: number): number {
  const bias = 2 ** (14 - mantissaBits) - 1;
  const infinity = (2 * bias + 1) << mantissaBits;
  if (Number.isNaN(value)) return infinity | (1 << (mantissaBits - 1));
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  const magnitude = Math.abs(value);
  if (magnitude >= 2 ** (bias + 1)) return sign | infinity;
  let exponent = Math.max(1 - bias, Math.floor(Math.log2(magnitude)));
  if (exponent > 1 - bias && 2 ** exponent > magnitude) exponent--;
  // Adding 2^52 makes the hardware round to a whole number. A carry runs on into the exponent, as it should.
  const units = magnitude / 2 ** (exponent - mantissaBits) + 2 ** 52 - 2 ** 52;
  return sign | (((exponent + bias - 1) << mantissaBits) + units);
}

function fromHalf(bits: number, mantissaBits: number): number {
  const bias = 2 ** (14 - mantissaBits) - 1;
  const exponent = (bits & 0x7fff) >> mantissaBits;
  const mantissa = bits & ((1 << mantissaBits) - 1);
  const sign = bits & 0x8000 ? -1 : 1;
  if (exponent === 2 * bias + 1) return mantissa ? NaN : sign * Infinity;
  return (
    sign * (exponent ? mantissa + (1 << mantissaBits) : mantissa) * 2 ** (Math.max(exponent, 1) - bias - mantissaBits)
  );
}

/** Numbers as an array of `dtype`. Floats round to nearest even; integers truncate and wrap. */
export function encode<D extends DType>(dtype: D, numbers: ArrayLike<number | bigint>): ArrayOf[D] {
  checkDtype(dtype, 'encode');
  if (!Array.isArray(numbers) && !dtypeOf(numbers))
    throw badArgument(`encode: ${show(numbers)} is not a list of numbers`);
  const array = new ARRAY_CLASSES[dtype](numbers.length);
  const wide = dtype === 'int64' || dtype === 'uint64';
  for (let i = 0; i < array.length; i++) {
    const value = numbers[i];
    if (typeof value !== 'number' && typeof value !== 'bigint')
      throw badArgument(`encode: item ${i} is ${show(value)}, not a number`);
    if (!wide) array[i] = isHalf(dtype) ? toHalf(Number(value), MANTISSA_BITS[dtype as 'fp16']) : Number(value);
    else array[i] = typeof value === 'bigint' ? value : BigInt(Number.isFinite(value) ? Math.trunc(value) : 0);
  }
  if (isHalf(dtype)) keepHalfType(array.buffer, dtype);
  return array;
}

/** The values in an array of `dtype`. 64-bit integers come as bigints. */
export function decode(dtype: 'int64' | 'uint64', array: TypedArray): bigint[];
export function decode(dtype: Exclude<DType, 'int64' | 'uint64'>, array: TypedArray): number[];
export function decode(dtype: DType, array: TypedArray): number[] | bigint[];
export function decode(dtype: DType, array: TypedArray): (number | bigint)[] {
  checkDtype(dtype, 'decode');
  checkHalfType('decode', 'the array', array, dtype);
  if (dtypeOf(array) !== (isHalf(dtype) ? 'uint16' : dtype)) {
    throw badArgument(`decode: ${dtype} is held in a ${ARRAY_CLASSES[dtype].name}, not in ${show(array)}`);
  }
  return isHalf(dtype) ? Array.from(array as Uint16Array, (bits) => fromHalf(bits, MANTISSA_BITS[dtype])) : [...array];
}
