// Staging: the device thread reaches only device memory, so the host copies plain arrays in and out, a round at a time.
import { types } from 'node:util';
import { copyBytes, type HeldArray, NEEDS_STAGING, RECV_STAGED, SEND_STAGED, SHARED_RESULT } from '@hccl/device';
import type { Call } from './call.js';
import { type Copy, StagingLayout } from './staging-layout.js';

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

/** Stages one call that is not a bundle. It takes its device memory on first use, as the call may wait a long time. */
export class ArrayStager implements Stager {
  readonly flags: number;
  send = 0;
  recv = 0;
  partsWritten = 0;
  private readonly layout: StagingLayout;
  private address = 0;

  constructor(private readonly call: Call) {
    const { plainSend, plainRecv, cached } = call;
    const sides = (plainSend ? SEND_STAGED : 0) | (plainRecv ? RECV_STAGED : 0);
    this.layout = cached.stagings[sides] ??= new StagingLayout(cached.spec, sides);
    this.flags = NEEDS_STAGING | sides | resultFlag(plainRecv);
  }

  stageIn(round: number): void {
    const { comm, send, recv, plainSend, plainRecv } = this.call;
    const { input, output, bytes } = this.layout;
    if (plainRecv !== plainSend) plainRecv?.check();
    if (this.address === 0) {
      const { allocator } = comm.device;
      this.address = allocator.takeSlot(bytes) ?? allocator.allocate(bytes);
      this.send = input ? this.address : addressOf(send);
      this.recv = output ? this.address + output.start : addressOf(recv);
    }
    if (input) this.copy(round === 0 ? input.first : input.copiesOf(round), plainSend!, true);
  }

  stageOut(round: number): void {
    const { cached, plainRecv } = this.call;
    const { input, output } = this.layout;
    // The root of a broadcast has its result already.
    if (input && cached.spec.kind === 'broadcast') plainRecv?.check();
    else if (output) this.copy(round === 0 ? output.first : output.copiesOf(round), plainRecv!, false);
    this.partsWritten = 1;
  }

  release(): void {
    if (this.address > 0) this.call.comm.device.allocator.free(this.address, this.layout.bytes);
    this.address = 0;
  }

  private copy(copies: readonly Copy[], held: HeldArray, isToDevice: boolean): void {
    const { buffer } = this.call.comm.device;
    for (let i = 0; i < copies.length; i++) {
      const { plainAt, stagedAt, bytes } = copies[i];
      const plain = held.bytes(plainAt, bytes);
      const staged = new Uint8Array(buffer, this.address + stagedAt, bytes);
      copyBytes(isToDevice ? staged : plain, isToDevice ? plain : staged);
    }
  }
}
