// Reads an object as its bytes come. The head gives the value, whose large views are then filled where they lie.
import { copyBytes } from '@hccl/device';
import { Pieces } from './pieces.js';
import { deserialise } from './serialise.js';

const WRONG_LENGTH = 'its parts do not add up to its length';

export class IncomingObject {
  private received = 0;
  /** Only for a head that does not come all at once. */
  private head: Uint8Array | undefined;
  private views: Pieces | undefined;
  private value: unknown;
  private failure: { error: unknown } | undefined;

  constructor(
    private readonly length: number,
    private readonly headLength: number,
  ) {
    if (headLength > length) this.failure = { error: new Error(WRONG_LENGTH) };
  }

  /** Takes the next bytes, and keeps no view of them. What cannot be read is skipped, so that the call can end. */
  take(bytes: Uint8Array): void {
    if (this.failure) return;
    const inHead = this.views ? 0 : Math.min(bytes.length, this.headLength - this.received);
    try {
      if (!this.views) this.takeHead(bytes.subarray(0, inHead));
      this.views?.write(bytes.subarray(inHead));
    } catch (error) {
      this.failure = { error };
    }
  }

  /** Throws if the bytes were no object. */
  result(): unknown {
    if (this.failure) throw this.failure.error;
    // A view that was not filled would show what its memory held before.
    if (!this.views?.isAtEnd) throw new Error(WRONG_LENGTH);
    return this.value;
  }

  private takeHead(bytes: Uint8Array): void {
    if (bytes.length === this.headLength) return this.readHead(bytes);
    this.head ??= Buffer.allocUnsafeSlow(this.headLength);
    copyBytes(this.head.subarray(this.received, (this.received += bytes.length)), bytes);
    if (this.received === this.headLength) this.readHead(this.head);
  }

  private readHead(head: Uint8Array): void {
    const views: Uint8Array[] = [];
    let left = this.length - this.headLength;
    this.value = deserialise(head, (length) => {
      if ((left -= length) < 0) throw new Error(WRONG_LENGTH);
      views.push(Buffer.allocUnsafeSlow(length));
      return views.at(-1)!;
    });
    if (left > 0) throw new Error(WRONG_LENGTH);
    this.views = new Pieces(views);
    this.head = undefined;
  }
}
