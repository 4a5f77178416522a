// Moves the plain arrays of a call in and out of device memory.
import { types } from 'node:util';
import { copyBytes, type Device, elementBytesOf, type HeldArray } from '@hccl/device';
import { GATED, type Layout, RECV_STAGED, SEND_STAGED, SHARED_RESULT, stagedOffsets } from '@hccl/engine';
import { countInRound } from '@hccl/schedule';
import type { Request } from './requests.js';

/** Its methods throw if device memory runs out, or if an array has lost its buffer. */
export interface Stager {
  readonly flags: number;
  readonly send: number;
  readonly recv: number;
  stageIn(round: number): void;
  stageOut(round: number): void;
  release(): void;
}

export const resultFlag = (plainRecv: HeldArray | undefined): number =>
  plainRecv && types.isSharedArrayBuffer(plainRecv.array.buffer) ? SHARED_RESULT : 0;

/** Device memory that the host borrows for one call. */
export class Borrowed {
  address = 0;

  constructor(
    private readonly device: Device,
    private readonly bytes: number,
  ) {}

  take(): number {
    return (this.address ||= this.device.allocator.allocate(this.bytes));
  }

  release(): void {
    if (this.address > 0) this.device.allocator.free(this.address, this.bytes);
    this.address = 0;
  }
}

/** One plain array and its place in device memory. */
class Side {
  readonly memory: Borrowed;
  private readonly offsets: number[];

  constructor(
    private readonly request: Request,
    readonly held: HeldArray,
    private readonly layout: Layout,
    shared?: Side,
  ) {
    const { perRound, dtype } = request.known.spec;
    this.offsets = stagedOffsets(layout, perRound);
    this.memory =
      shared?.memory ??
      new Borrowed(request.member.world.device, this.offsets[layout.counts.length] * elementBytesOf(dtype));
  }

  copy(round: number, inwards: boolean): void {
    const { held, layout } = this;
    const { perRound, dtype } = this.request.known.spec;
    const size = elementBytesOf(dtype);
    const base = this.memory.take();
    layout.counts.forEach((count, i) => {
      const bytes = countInRound(count, round, perRound) * size;
      if (bytes === 0) return;
      const plain = held.bytes((layout.displs[i] + round * perRound) * size, bytes);
      const staged = new Uint8Array(this.request.member.world.device.buffer, base + this.offsets[i] * size, bytes);
      if (inwards) copyBytes(staged, plain);
      else copyBytes(plain, staged);
    });
  }
}

/** Stages one call, a round at a time. */
export class ArrayStager implements Stager {
  readonly flags: number;
  private readonly input: Side | undefined;
  private readonly output: Side | undefined;

  constructor(private readonly request: Request) {
    const { plainSend, plainRecv, known } = request;
    const { kind } = known.spec;
    this.input = plainSend && new Side(request, plainSend, known.spec.send);
    // These can run in place in the staged copy, whatever the user's arrays are.
    const shared = kind === 'allReduce' || kind === 'reduce' || kind === 'broadcast' ? this.input : undefined;
    this.output = plainRecv && new Side(request, plainRecv, known.spec.recv, shared);
    this.flags = GATED | (plainSend ? SEND_STAGED : 0) | (plainRecv ? RECV_STAGED : 0) | resultFlag(plainRecv);
  }

  get send(): number {
    return this.input?.memory.address ?? addressOf(this.request.send);
  }

  get recv(): number {
    return this.output?.memory.address ?? addressOf(this.request.recv);
  }

  stageIn(round: number): void {
    this.output?.held.check();
    this.output?.memory.take();
    this.input?.copy(round, true);
  }

  stageOut(round: number): void {
    const isBroadcastRoot = this.request.known.spec.kind === 'broadcast' && this.input;
    if (isBroadcastRoot) this.output?.held.check();
    else this.output?.copy(round, false);
  }

  release(): void {
    this.input?.memory.release();
    this.output?.memory.release();
  }
}

export const addressOf = (array: ArrayBufferView | undefined): number => array?.byteOffset ?? 0;
