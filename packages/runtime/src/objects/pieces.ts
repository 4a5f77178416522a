// A run of bytes that lies in several arrays, and is copied a part at a time.
import { copyBytes } from '@hccl/device';

export class Pieces {
  /** Where the next copy begins. */
  private index = 0;
  private offset = 0;

  constructor(private readonly pieces: readonly Uint8Array[]) {}

  get isAtEnd(): boolean {
    return this.index === this.pieces.length;
  }

  /** Fills `to` with the next bytes. */
  read(to: Uint8Array): void {
    this.advance(to, copyBytes);
  }

  /** Overwrites the next bytes. */
  write(from: Uint8Array): void {
    this.advance(from, (outer, own) => copyBytes(own, outer));
  }

  private advance(outer: Uint8Array, copy: (outer: Uint8Array, own: Uint8Array) => void): void {
    for (let at = 0; at < outer.length;) {
      const piece = this.pieces[this.index];
      const length = Math.min(piece.length - this.offset, outer.length - at);
      copy(outer.subarray(at, (at += length)), piece.subarray(this.offset, (this.offset += length)));
      if (this.offset < piece.length) return;
      this.index++;
      this.offset = 0;
    }
  }
}
