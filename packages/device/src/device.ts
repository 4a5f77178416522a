// The device as users see it: memory, streams, copies and kernels.
import {
  type ArrayOf,
  badArgument,
  check,
  checkOptions,
  type Deferred,
  type DType,
  dtypeOf,
  LIST,
  MIB,
  moduleUrl,
  show,
  TEXT,
  type TypedArray,
  wholeNumberIn,
} from '@hccl/base';
import { type Level, msPerByte } from '@hccl/fabric';
import type { Extent } from './aliasing.js';
import { Allocator } from './allocator.js';
import { type Allocation, DeviceArrays } from './arrays.js';
import type { Bridge } from './bridge.js';
import { checkHalfType, keptDtypeOf } from './half-types.js';
import { checkAttached } from './held-array.js';
import { packArguments } from './kernel-arguments.js';
import type { SharedHeap } from './memory.js';
import type { Access } from './missing-results.js';
import type { CopyDirection, CopySpec } from './protocol/commands.js';
import { type CopyOptions, QueuedCopy } from './queued-copy.js';
import { checkStream, QueuedOp, reportByStream, Stream } from './stream.js';
import { deferredFor } from './watched-promise.js';

/** What a kernel gets as its first argument. */
export interface KernelThread {
  blockId: number;
  threadId: number;
  blockSize: number;
  gridSize: number;
  /** `sharedBytes` of zeroed memory that the threads of one block share. */
  shared: ArrayBuffer;
}

export interface LaunchOptions {
  /** How many blocks; 1 by default. */
  grid?: number;
  /** Threads in a block; 1 by default. */
  block?: number;
  sharedBytes?: number;
  /** Device arrays, and anything else that `structuredClone` can copy. */
  args?: readonly unknown[];
  stream?: Stream;
}

export interface MemoryInfo {
  totalBytes: number;
  /** In arrays from `alloc`. */
  usedBytes: number;
  /** What neither those arrays nor calls under way hold. */
  freeBytes: number;
}

/** What the device takes from the oldest live communicator. */
export interface DeviceDefaults {
  stream: Stream;
  hostLink: Level | undefined;
  dilation: number;
}

const LAUNCH_OPTIONS = new Set(['grid', 'block', 'sharedBytes', 'args', 'stream']);
const COPY_OPTIONS = new Set(['stream']);
const GRID = wholeNumberIn(1, 2 ** 31 - 1);
const BLOCK = wholeNumberIn(1, 65536);
const SHARED_BYTES = wholeNumberIn(0, 64 * MIB);

function checkCopyable(dst: TypedArray, src: TypedArray): void {
  for (const [name, array] of Object.entries({ dst, src })) {
    if (!dtypeOf(array)) throw badArgument(`copy: ${name} is ${show(array)}, not a typed array`);
    checkAttached('copy', name, array);
  }
  if (dst.byteLength !== src.byteLength)
    throw badArgument(`copy: dst has ${dst.byteLength} bytes, but src has ${src.byteLength}`);
  const isRawBytes = dst.BYTES_PER_ELEMENT === 1 || src.BYTES_PER_ELEMENT === 1;
  if (dtypeOf(dst) !== dtypeOf(src) && !isRawBytes)
    throw badArgument(`copy: dst is ${dtypeOf(dst)} and src is ${dtypeOf(src)}, but a copy converts nothing`);
  checkHalfType('copy', 'dst', dst, keptDtypeOf(src));
}

/** A kernel may both read and write each array that it gets. */
class QueuedLaunch extends QueuedOp {
  constructor(
    deferred: Deferred,
    isStreamNamed: boolean,
    allocations: Allocation[],
    private readonly extents: Extent[],
  ) {
    super(deferred, isStreamNamed, allocations);
  }

  override access(): Access {
    return { reads: this.extents, writes: this.extents };
  }
}

/** The one device of this process. Its memory and streams outlive any communicator. */
export class Device {
  /** @internal */
  readonly buffer: ArrayBufferLike;
  /** @internal */
  readonly allocator: Allocator;
  /** @internal */
  readonly arrays: DeviceArrays;
  /** @internal */
  defaults: DeviceDefaults;

  /** @internal */
  constructor(
    heap: SharedHeap,
    /** @internal */ readonly bridge: Bridge,
  ) {
    this.buffer = heap.memory.buffer;
    this.allocator = new Allocator('host', heap);
    this.arrays = new DeviceArrays(this.buffer, this.allocator);
    this.defaults = { stream: this.createStream(), hostLink: undefined, dilation: 1 };
  }

  /** A zeroed array in device memory, which the host may read and write between calls. */
  alloc<D extends DType>(dtype: D, count: number): ArrayOf[D] {
    return this.arrays.alloc(dtype, count);
  }

  free(array: TypedArray): void {
    this.arrays.free(array);
  }

  memoryInfo(): MemoryInfo {
    const { totalBytes, usedBytes, otherBytes } = this.allocator;
    return { totalBytes, usedBytes: this.arrays.usedBytes, freeBytes: totalBytes - usedBytes - otherBytes };
  }

  createStream(): Stream {
    return new Stream(this.bridge);
  }

  /** Copies all of `src` to `dst`. Between the host and the device, that goes at the pace of the fabric's `hostLink`. */
  copy(dst: TypedArray, src: TypedArray, options: { stream?: Stream } = {}): Promise<void> {
    try {
      const placing = this.streamFor('copy', options, COPY_OPTIONS);
      checkCopyable(dst, src);
      const [to, from] = [dst, src].map((array) => (this.arrays.locate(array, 'copy') ? 'toDevice' : 'toHost'));
      return this.queueCopy(dst, src, { ...placing, direction: to === from ? undefined : to });
    } catch (error) {
      return this.refuse(error, [dst], options?.stream);
    }
  }

  /** Runs an exported function for every thread of every block, on compute workers. */
  launch(module: string | URL, exportName: string, options: LaunchOptions = {}): Promise<void> {
    try {
      const { stream, isStreamNamed } = this.streamFor('launch', options, LAUNCH_OPTIONS);
      const { grid = 1, block = 1, sharedBytes = 0, args = [] } = options;
      check('launch: grid', grid, GRID);
      check('launch: block', block, BLOCK);
      check('launch: sharedBytes', sharedBytes, SHARED_BYTES);
      check("launch: the export's name", exportName, TEXT);
      check('launch: args', args, LIST);
      const { packed, allocations, extents } = packArguments(args, this.arrays);
      const launch = { url: moduleUrl(module), exportName, grid, block, sharedBytes, args: packed };
      const deferred = deferredFor(isStreamNamed);
      new QueuedLaunch(deferred, isStreamNamed, allocations, extents).submit(stream, { type: 'launch', launch });
      return deferred.promise;
    } catch (error) {
      return this.refuse(error, [options?.args].flat(2), options?.stream);
    }
  }

  private refuse(error: unknown, outputs: readonly unknown[], stream: unknown): Promise<never> {
    const promise = Promise.reject(error);
    this.bridge.missing.onRefused(error, outputs);
    reportByStream(stream, promise, error);
    return promise;
  }

  /** @internal The arrays must be of one length. */
  queueCopy(dst: ArrayBufferView, src: ArrayBufferView, options: CopyOptions): Promise<void> {
    const allocations = [dst, src].map((array) => this.arrays.locate(array, 'copy'));
    const copy: CopySpec = {
      addresses: allocations.includes(undefined) ? undefined : { to: dst.byteOffset, from: src.byteOffset },
      bytes: src.byteLength,
      crossing: this.crossing(options.direction, src.byteLength),
    };
    const deferred = deferredFor(options.isStreamNamed);
    new QueuedCopy(deferred, dst, src, allocations, options).submit(options.stream, { type: 'copy', copy });
    return deferred.promise;
  }

  private crossing(direction: CopyDirection | undefined, bytes: number): CopySpec['crossing'] {
    const { hostLink, dilation } = this.defaults;
    if (!direction || !hostLink) return undefined;
    return {
      direction,
      wireMs: bytes * msPerByte(hostLink.bandwidthGBps) * dilation,
      latencyMs: (hostLink.latencyUs / 1000) * dilation,
    };
  }

  private streamFor(
    what: string,
    options: { stream?: Stream },
    known: Set<string>,
  ): { stream: Stream; isStreamNamed: boolean } {
    checkOptions(options, known, what);
    checkStream(options.stream, what);
    return { stream: options.stream ?? this.defaults.stream, isStreamNamed: options.stream !== undefined };
  }
}
