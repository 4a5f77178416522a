// Staging: the device thread reaches only device memory, so the host copies plain arrays in and out, a round at a time.
import { types } from 'node:util';
import { elementBytesOf } from '@hccl/base';
import {
  copyBytes,
  type CopyDirection,
  type Device,
  type HeldArray,
  type Layout,
  NEEDS_STAGING,
  RECV_STAGED,
  SEND_STAGED,
  SHARED_RESULT,
  stagedOffsets,
} from '@hccl/device';
import { countInRound } from '@hccl/schedule';
import type { Call } from './call.js';

/** A stager's methods throw if device memory runs out, or if an array has lost its buffer. */
export interface Stager {
  readonly flags: number;
  /** The addresses that the device thread must use for the round that was staged last. */
  readonly send: number;
  readonly recv: number;
  /** How many of its calls have had anything copied out. */
  readonly partsWritten: number;
  stageIn(round: number): void;
  stageOut(round: number): void;
  release(): void;
}

export const addressOf = (array: ArrayBufferView | undefined): number => array?.byteOffset ?? 0;

export const resultFlag = (plainRecv: HeldArray | undefined): number =>
  plainRecv && types.isSharedArrayBuffer(plainRecv.array.buffer) ? SHARED_RESULT : 0;

/** Device memory that the host borrows for one call. It is taken on first use, as the call may wait a long time. */
export class StagingBuffer {
  address = 0;

  constructor(
    private readonly device: Device,
    private readonly bytes: number,
  ) {}

  take(): number {
    if (this.address === 0) this.address = this.device.allocator.allocate(this.bytes);
    return this.address;
  }

  release(): void {
    if (this.address > 0) this.device.allocator.free(this.address, this.bytes);
    this.address = 0;
  }
}

/** One plain array, and its place in device memory. */
class StagedArray {
  readonly buffer: StagingBuffer;
  private readonly offsets: number[];

  constructor(
    private readonly call: Call,
    readonly held: HeldArray,
    private readonly layout: Layout,
    sharedBuffer?: StagingBuffer,
  ) {
    const { perRound, dtype } = call.cached.spec;
    this.offsets = stagedOffsets(layout, perRound);
    this.buffer = sharedBuffer ?? new StagingBuffer(call.comm.device, this.offsets.at(-1)! * elementBytesOf(dtype));
  }

  copy(round: number, direction: CopyDirection): void {
    const { held, layout, offsets } = this;
    const { comm, cached } = this.call;
    const { perRound, dtype } = cached.spec;
    const elementBytes = elementBytesOf(dtype);
    const address = this.buffer.take();
    layout.counts.forEach((count, block) => {
      const bytes = countInRound(count, round, perRound) * elementBytes;
      if (bytes === 0) return;
      const plain = held.bytes((layout.displs[block] + round * perRound) * elementBytes, bytes);
      const staged = new Uint8Array(comm.device.buffer, address + offsets[block] * elementBytes, bytes);
      if (direction === 'toDevice') copyBytes(staged, plain);
      else copyBytes(plain, staged);
    });
  }
}

/** Stages one call that is not a bundle. */
export class ArrayStager implements Stager {
  readonly flags: number;
  partsWritten = 0;
  private readonly input: StagedArray | undefined;
  private readonly output: StagedArray | undefined;

  constructor(private readonly call: Call) {
    const { plainSend, plainRecv } = call;
    const { kind, send, recv } = call.cached.spec;
    // Calls of one block can run in place in the staged copy, whatever the user's arrays are.
    const runsInPlace = kind === 'allReduce' || kind === 'reduce' || kind === 'broadcast';
    this.input = plainSend && new StagedArray(call, plainSend, send);
    this.output = plainRecv && new StagedArray(call, plainRecv, recv, runsInPlace ? this.input?.buffer : undefined);
    this.flags = NEEDS_STAGING | (plainSend ? SEND_STAGED : 0) | (plainRecv ? RECV_STAGED : 0) | resultFlag(plainRecv);
  }

  get send(): number {
    return this.input?.buffer.address ?? addressOf(this.call.send);
  }

  get recv(): number {
    return this.output?.buffer.address ?? addressOf(this.call.recv);
  }

  stageIn(round: number): void {
    this.output?.held.check();
    this.output?.buffer.take();
    this.input?.copy(round, 'toDevice');
  }

  stageOut(round: number): void {
    const isBroadcastRoot = this.call.cached.spec.kind === 'broadcast' && this.input !== undefined;
    if (isBroadcastRoot) this.output?.held.check();
    else this.output?.copy(round, 'toHost');
    this.partsWritten = 1;
  }

  release(): void {
    this.input?.buffer.release();
    this.output?.buffer.release();
  }
}
