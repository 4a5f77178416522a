import { badArgument } from '@hccl/base';

/**
 * A user's array that work will read or write later. By then its buffer may have been transferred or shrunk, and the
 * array then reports an offset of 0, so it must be reached only through `bytes`.
 */
export class HeldArray {
  readonly byteLength: number;

  constructor(readonly array: ArrayBufferView) {
    this.byteLength = array.byteLength;
  }

  get isIntact(): boolean {
    return this.array.byteLength >= this.byteLength;
  }

  check(): void {
    if (!this.isIntact) throw badArgument('the buffer of one of its arrays was detached or shrunk before it had ended');
  }

  bytes(offset: number = 0, length: number = this.byteLength): Uint8Array {
    this.check();
    return new Uint8Array(this.array.buffer, this.array.byteOffset + offset, length);
  }
}
