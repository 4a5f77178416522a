// Converts between numbers and arrays of any dtype. They pass through a tile of doubles, as V8 runs a loop that has met
// many classes of array several times more slowly.
import {
  ARRAY_CLASSES,
  type ArrayOf,
  badArgument,
  checkDtype,
  type DType,
  dtypeOf,
  isHalf,
  isInteger,
  show,
  type TypedArray,
} from '@hccl/base';
import { HALF_FORMATS } from './half-formats.js';
import { checkHalfType, keepHalfType } from './half-types.js';
import { checkAttached } from './held-array.js';

type Numbers = ArrayLike<number | bigint>;

/** V8 makes a hash table of a list that is given a greater length. One that grows to it stays flat. */
const MAX_PRESET_LENGTH = 2 ** 25;
/** Fewer than a double has, and more than any narrower float. */
const KEPT_BITS = 48;
const TILE_LENGTH = 2048;
const tile = new Float64Array(TILE_LENGTH);
const tileWords = new Int32Array(tile.buffer);
const tileBigints = new BigInt64Array(tile.buffer);

const isWide = (dtype: DType | undefined): boolean => dtype === 'int64' || dtype === 'uint64';

const notANumber = (value: unknown, index: number): Error =>
  badArgument(`encode: item ${index} is ${show(value)}, not a number`);

/** Fills the tile as far as the items are numbers, and gives how far that is. */
function readNumbers(numbers: Numbers, at: number, count: number): number {
  const dtype = dtypeOf(numbers);
  if (dtype && !isWide(dtype)) {
    const array = numbers as Float64Array;
    tile.set(count === array.length ? array : array.subarray(at, at + count));
    return count;
  }
  return dtype ? 0 : readList(numbers, at, count);
}

function readList(list: Numbers, at: number, count: number): number {
  for (let i = 0; i < count; i++) {
    const value = list[at + i];
    if (typeof value !== 'number') return i;
    tile[i] = value;
  }
  return count;
}

/** A double that becomes in `dtype` what the bigint itself would. */
function doubleOf(value: bigint, dtype: DType): number {
  if (isInteger(dtype)) return Number(BigInt.asIntN(32, value));
  const nearest = Number(value);
  if (dtype === 'fp64' || Number.isSafeInteger(nearest) || !Number.isFinite(nearest)) return nearest;
  // Rounding twice could end on the wrong side of a tie, so the last bit that is kept says whether any were dropped.
  const dropped = BigInt(Math.floor(Math.log2(Math.abs(nearest))) - KEPT_BITS);
  const kept = value >> dropped;
  return Number((kept << dropped === value ? kept : kept | 1n) << dropped);
}

function readAsDoubles(dtype: DType, numbers: Numbers, at: number, count: number): void {
  for (let i = readNumbers(numbers, at, count); i < count; i++) {
    const value = numbers[at + i];
    if (typeof value !== 'number' && typeof value !== 'bigint') throw notANumber(value, at + i);
    tile[i] = typeof value === 'number' ? value : doubleOf(value, dtype);
  }
}

/** Writes a number as the two little-endian words of a 64-bit integer, which makes no bigint. */
function putWide(index: number, value: number): void {
  const whole = Math.trunc(value);
  tileWords[2 * index] = whole;
  tileWords[2 * index + 1] = Math.floor(whole / 2 ** 32);
}

function readAsWide(numbers: Numbers, at: number, count: number): void {
  const read = readNumbers(numbers, at, count);
  for (let i = 0; i < read; i++) putWide(i, tile[i]);
  for (let i = read; i < count; i++) {
    const value = numbers[at + i];
    if (typeof value === 'bigint') tileBigints[i] = value;
    else if (typeof value === 'number') putWide(i, value);
    else throw notANumber(value, at + i);
  }
}

function encodeTile(dtype: DType, numbers: Numbers, at: number, count: number, array: TypedArray): void {
  if (isWide(dtype)) {
    readAsWide(numbers, at, count);
    return (array as BigInt64Array).set(tileBigints.subarray(0, count), at);
  }
  readAsDoubles(dtype, numbers, at, count);
  if (isHalf(dtype)) HALF_FORMATS[dtype].narrow(tile, tileWords, count, array as Uint16Array, at);
  else (array as Float64Array).set(tile.subarray(0, count), at);
}

/** Numbers as an array of `dtype`. Floats round to nearest even; integers truncate and wrap. */
export function encode<D extends DType>(dtype: D, numbers: ArrayLike<number | bigint>): ArrayOf[D] {
  checkDtype(dtype, 'encode');
  const given = dtypeOf(numbers);
  if (!Array.isArray(numbers) && !given) throw badArgument(`encode: ${show(numbers)} is not a list of numbers`);
  const { length } = numbers;
  const array = new ARRAY_CLASSES[dtype](length);
  const convertsItself = given && length > 0 && !isHalf(dtype) && isWide(given) === isWide(dtype);
  if (convertsItself) (array as Float64Array).set(numbers as Float64Array);
  else {
    for (let at = 0; at < length; at += TILE_LENGTH)
      encodeTile(dtype, numbers, at, Math.min(TILE_LENGTH, length - at), array);
  }
  if (isHalf(dtype)) keepHalfType(array.buffer, dtype);
  return array;
}

/** Apart from the lists of numbers, which V8 would otherwise also make with an object for each item. */
function listBigints(array: TypedArray): bigint[] {
  const list = new Array<bigint>(Math.min(array.length, MAX_PRESET_LENGTH));
  for (let i = 0; i < array.length; i++) list[i] = array[i] as bigint;
  return list;
}

function listTile(list: number[], at: number, count: number): void {
  for (let i = 0; i < count; i++) list[at + i] = tile[i];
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
  checkAttached('decode', 'the array', array);
  const { length } = array;
  if (isWide(dtype)) return listBigints(array);
  // V8 would make `new Array(length)` for integers, and then all over again for doubles.
  const list = [0.5];
  list.length = Math.min(length, MAX_PRESET_LENGTH);
  for (let at = 0; at < length; at += TILE_LENGTH) {
    const count = Math.min(TILE_LENGTH, length - at);
    if (isHalf(dtype)) HALF_FORMATS[dtype].widen(array as Uint16Array, at, count, tile);
    else readNumbers(array, at, count);
    listTile(list, at, count);
  }
  return list;
}
