import { badArgument, type ErrorRecord, messageOf, show, toRecord } from '@hccl/base';
import { checkOptions, moduleUrl } from '@hccl/cluster';
import { type Level, msPerByte } from '@hccl/fabric';
import { Allocator, createFrontiers } from './allocator.js';
import { copyBytes, DeviceArrays } from './arrays.js';
import { type ArrayOf, type DType, dtypeOf, type TypedArray } from './dtype.js';
import { checkAttached, HeldArray } from './held-array.js';
import { packArguments } from './kernel-arguments.js';
import { heapEnd, reserveMemory } from './memory.js';
import { STAGED } from './protocol.js';
import { DeviceQueue } from './queue.js';
import { checkStream, Outcome, Stream, Work } from './stream.js';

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

/** What the device takes from the first communicator. */
export interface Defaults {
  stream: Stream;
  hostLink: Level | undefined;
  dilation: number;
}

const LAUNCH_OPTIONS = new Set(['grid', 'block', 'sharedBytes', 'args', 'stream']);
const COPY_OPTIONS = new Set(['stream']);
const LAUNCH_LIMITS = { grid: [1, 2 ** 31 - 1], block: [1, 65536], sharedBytes: [0, 2 ** 26] };

/** A copy from or to a plain array, which only the host can reach. */
class HostCopy extends Work {
  perform: () => void = () => {};
  describeFailure = (cause: string): ErrorRecord => toRecord(badArgument(`copy: ${cause}`));

  stage(): void {
    const { commands } = this.stream.queue;
    try {
      this.perform();
      commands.post(STAGED, this.id);
    } catch (error) {
      commands.postObject({ type: 'unstaged', id: this.id, error: this.describeFailure(messageOf(error)) });
    }
    commands.ring();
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
  readonly queue: DeviceQueue;
  /** @internal */
  defaults: Defaults;

  /** @internal */
  constructor() {
    const [memory, frontiers] = [reserveMemory(), createFrontiers()];
    this.buffer = memory.buffer;
    this.allocator = new Allocator('host', frontiers, heapEnd(memory));
    this.arrays = new DeviceArrays(this.buffer, this.allocator);
    this.queue = new DeviceQueue(memory, frontiers);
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
    return new Stream(this.queue);
  }

  /** Copies all of `src` to `dst`, at the pace of the fabric's `hostLink`. */
  copy(dst: TypedArray, src: TypedArray, options: { stream?: Stream } = {}): Promise<void> {
    return this.queued('copy', options, COPY_OPTIONS, (outcome, stream, explicit) => {
      const wrong = [dst, src].findIndex((array) => !dtypeOf(array));
      if (wrong >= 0)
        throw badArgument(`copy: ${wrong ? 'src' : 'dst'} is ${show(wrong ? src : dst)}, not a typed array`);
      checkAttached('copy', 'dst', dst);
      checkAttached('copy', 'src', src);
      if (dst.byteLength !== src.byteLength)
        throw badArgument(`copy: dst has ${dst.byteLength} bytes, but src has ${src.byteLength}`);
      if (dtypeOf(dst) !== dtypeOf(src) && dst.BYTES_PER_ELEMENT > 1 && src.BYTES_PER_ELEMENT > 1) {
        throw badArgument(`copy: dst is ${dtypeOf(dst)} and src is ${dtypeOf(src)}, but a copy converts nothing`);
      }
      this.transfer(outcome, stream, explicit, dst, src, this.arrays.locate(dst, 'copy') ? 'inbound' : 'outbound');
    });
  }

  /** @internal With no `way`, it does not cross the host link. */
  transfer(
    outcome: Outcome,
    stream: Stream,
    explicit: boolean,
    dst: ArrayBufferView,
    src: ArrayBufferView,
    way: 'inbound' | 'outbound' | undefined,
    describeFailure?: (cause: string) => ErrorRecord,
  ): void {
    const allocations = [dst, src].map((array) => this.arrays.locate(array, 'copy'));
    const [to, from] = allocations.includes(undefined) ? [-1, -1] : [dst.byteOffset, src.byteOffset];
    const { dilation } = this.defaults;
    const hostLink = way && this.defaults.hostLink;
    const bytes = src.byteLength;
    const wireMs = hostLink ? bytes * msPerByte(hostLink.bandwidthGBps) * dilation : 0;
    const latencyMs = ((hostLink?.latencyUs ?? 0) / 1000) * dilation;
    const work = new HostCopy(outcome, explicit, allocations);
    if (describeFailure) work.describeFailure = describeFailure;
    const [target, source] = [new HeldArray(dst), new HeldArray(src)];
    work.perform = (): void => {
      if (bytes === 0) return;
      if (dst.buffer === src.buffer) target.bytes().set(source.bytes());
      else copyBytes(target.bytes(), source.bytes());
    };
    work.submit(stream, { type: 'copy', transfer: { to, from, bytes, way, wireMs, latencyMs } });
  }

  /** Runs an exported function for every thread of every block, on compute workers. */
  launch(module: string | URL, exportName: string, options: LaunchOptions = {}): Promise<void> {
    return this.queued('launch', options, LAUNCH_OPTIONS, (outcome, stream, explicit) => {
      const { grid = 1, block = 1, sharedBytes = 0, args = [] } = options;
      for (const [name, value] of Object.entries({ grid, block, sharedBytes })) {
        const [least, most] = LAUNCH_LIMITS[name as keyof typeof LAUNCH_LIMITS];
        if (Number.isInteger(value) && value >= least && value <= most) continue;
        throw badArgument(`launch: ${name} is ${show(value)}, but must be a whole number from ${least} to ${most}`);
      }
      if (typeof exportName !== 'string')
        throw badArgument(`launch: the export's name is ${show(exportName)}, not text`);
      if (!Array.isArray(args)) throw badArgument(`launch: args is ${show(args)}, not a list`);
      const { packed, allocations } = packArguments(args, this.arrays);
      const work = new Work(outcome, explicit, allocations);
      work.submit(stream, {
        type: 'launch',
        launch: { url: moduleUrl(module), exportName, grid, block, sharedBytes, args: packed },
      });
    });
  }

  private queued(
    what: string,
    options: { stream?: Stream },
    known: Set<string>,
    submit: (outcome: Outcome, stream: Stream, explicit: boolean) => void,
  ): Promise<void> {
    const outcome = new Outcome();
    try {
      checkOptions(options, known, what);
      checkStream(options.stream, what);
      submit(outcome, options.stream ?? this.defaults.stream, options.stream !== undefined);
    } catch (error) {
      outcome.reject(error);
    }
    return outcome.promise;
  }
}

let device: Device | undefined;

export const theDevice = (): Device => (device ??= new Device());
