// Guards against a user's array that loses its buffer, as when it is transferred to another thread.
import { badArgument } from '@hccl/base';

/**
 * A user's array that work will read or write later. By then its buffer may have been transferred or shrunk, and the
 * array then reports an offset of 0, so it must be reached only through `bytes`.
 */
export class HeldArray {
  readonly byteLength: number;
  private whole: Uint8Array | undefined = undefined;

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
    const { array, byteLength } = this;
    this.check();
    if (length === byteLength) return (this.whole ??= new Uint8Array(array.buffer, array.byteOffset, length));
    return new Uint8Array(array.buffer, array.byteOffset + offset, length);
  }
}

/** An array whose buffer was transferred looks empty, and a call on it would seem to succeed. */
export function checkAttached(what: string, name: string, array: ArrayBufferView): void {
  if (array.byteLength > 0) return;
  try {
    new Uint8Array(array.buffer, 0, 0);
  } catch {
    throw badArgument(`${what}: the buffer of ${name} is detached, as after a transfer to another thread`);
  }
}
