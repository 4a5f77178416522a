// Users' arrays in device memory: which are live, and which are still in use by queued ops.
import { OrderedMap } from '@js-sdsl/ordered-map';
import {
  ARRAY_CLASSES,
  type ArrayOf,
  badArgument,
  check,
  checkDtype,
  type DType,
  elementBytesOf,
  show,
  WHOLE_NUMBER,
} from '@hccl/base';
import type { Allocator } from './allocator.js';
import { findTypesIn } from './half-types.js';

export interface Allocation {
  readonly address: number;
  readonly bytes: number;
  readonly dtype: DType;
  /** How many queued ops use it. */
  users: number;
  freed: boolean;
}

/** The arrays that users have in device memory. */
export class DeviceArrays {
  usedBytes = 0;
  private readonly byArray = new WeakMap<object, Allocation>();
  /** By address. */
  private readonly live = new OrderedMap<number, Allocation>();

  constructor(
    private readonly buffer: ArrayBufferLike,
    private readonly allocator: Allocator,
  ) {
    findTypesIn(buffer, (array) => this.find(array)?.dtype);
  }

  alloc<D extends DType>(dtype: D, count: number): ArrayOf[D] {
    checkDtype(dtype, 'alloc');
    check('alloc: count', count, WHOLE_NUMBER);
    const { start } = this.allocator.untouched;
    const array = this.allocUnzeroed(dtype, count);
    const end = array.byteOffset + array.byteLength;
    // Zeroing fresh pages would make them resident for nothing.
    this.zero(array.byteOffset, Math.min(end, start));
    this.zero(Math.max(array.byteOffset, this.allocator.untouched.end), end);
    return array;
  }

  allocUnzeroed<D extends DType>(dtype: D, count: number): ArrayOf[D] {
    const bytes = count * elementBytesOf(dtype);
    const address = this.allocator.allocate(bytes);
    const allocation = { address, bytes, dtype, users: 0, freed: false };
    const array = new ARRAY_CLASSES[dtype](this.buffer, address, count);
    this.live.setElement(address, allocation);
    this.byArray.set(array, allocation);
    this.usedBytes += bytes;
    return array;
  }

  free(array: ArrayBufferView): void {
    const allocation = this.byArray.get(array);
    if (!allocation)
      throw badArgument(`free: ${show(array)} is not an array that alloc returned (a view of one will not do)`);
    if (allocation.freed) throw badArgument('free: this array was already freed');
    if (allocation.users > 0)
      throw badArgument('free: this array is still in use by queued work; await that, or synchronize its stream');
    allocation.freed = true;
    this.live.eraseElementByKey(allocation.address);
    this.allocator.free(allocation.address, allocation.bytes);
    this.usedBytes -= allocation.bytes;
  }

  /** The allocation that an array lies in; undefined for a plain array. */
  locate(array: ArrayBufferView, what: string): Allocation | undefined {
    if (array.buffer !== this.buffer) return undefined;
    const allocation = this.find(array);
    if (allocation && !allocation.freed && array.byteOffset + array.byteLength <= allocation.address + allocation.bytes)
      return allocation;
    throw badArgument(`${what}: the array is in device memory that was freed`);
  }

  /** The allocation that `alloc` gave it or, for a view, the last one that begins at or before it. */
  private find(array: ArrayBufferView): Allocation | undefined {
    const own = this.byArray.get(array);
    if (own) return own;
    const before = this.live.reverseLowerBound(array.byteOffset);
    return before.isAccessible() ? before.pointer[1] : undefined;
  }

  private zero(start: number, end: number): void {
    // Buffer's fill is a memset; a typed array's goes byte by byte in shared memory.
    if (end > start) Buffer.from(this.buffer, start, end - start).fill('\0', 'latin1');
  }
}

/** Below this, making a `Buffer` costs more than its faster copy saves. */
const MIN_MEMCPY_BYTES = 2048;

/** Copies between arrays of equal length that do not overlap. */
export function copyBytes(to: Uint8Array, from: Uint8Array): void {
  // `set` on shared memory goes word by word, or byte by byte when misaligned. Filling with one repeat is a memcpy.
  if (from.length < MIN_MEMCPY_BYTES) to.set(from);
  else Buffer.from(to.buffer, to.byteOffset, to.length).fill(from);
}
