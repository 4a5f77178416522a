// Users' arrays in device memory: which are live, and which are still in use by queued ops.
import { badArgument, check, firstIndex, show, WHOLE_NUMBER } from '@hccl/base';
import type { Allocator } from './allocator.js';
import { ARRAY_CLASSES, type ArrayOf, checkDtype, type DType, elementBytesOf } from './dtype.js';

export interface Allocation {
  readonly address: number;
  readonly bytes: number;
  /** How many queued ops use it. */
  users: number;
  freed: boolean;
}

/** The arrays that users have in device memory. */
export class DeviceArrays {
  usedBytes = 0;
  private readonly byArray = new WeakMap<object, Allocation>();
  private readonly live: Allocation[] = [];

  constructor(
    private readonly buffer: ArrayBufferLike,
    private readonly allocator: Allocator,
  ) {}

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
    const allocation = { address, bytes, users: 0, freed: false };
    const array = new ARRAY_CLASSES[dtype](this.buffer, address, count);
    this.live.splice(this.indexAfter(address), 0, allocation);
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
    this.live.splice(this.indexAfter(allocation.address) - 1, 1);
    this.allocator.free(allocation.address, allocation.bytes);
    this.usedBytes -= allocation.bytes;
  }

  /** The allocation that an array lies in; undefined for a plain array. */
  locate(array: ArrayBufferView, what: string): Allocation | undefined {
    if (array.buffer !== this.buffer) return undefined;
    const allocation: Allocation | undefined =
      this.byArray.get(array) ?? this.live[this.indexAfter(array.byteOffset) - 1];
    if (allocation && !allocation.freed && array.byteOffset + array.byteLength <= allocation.address + allocation.bytes)
      return allocation;
    throw badArgument(`${what}: the array is in device memory that was freed`);
  }

  private indexAfter(address: number): number {
    return firstIndex(this.live, (allocation) => allocation.address > address);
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
