// A chunk that has come too early to be applied: its receive is not posted yet, or must wait for other tasks.
import type { LinkMemory } from './context.js';
import { type ChunkSink, NO_ADDRESS } from './frame-reader.js';
import { type Header, HeaderCopy } from './frame.js';

let lastSerial = 0;

export class UnexpectedChunk extends HeaderCopy implements ChunkSink {
  /** Grows in the order of arrival, over all links. */
  readonly serial = ++lastSerial;
  /** In device memory, or `NO_ADDRESS`. */
  readonly address: number;
  /** Flow control allowed the chunk, so on a full device its bytes wait here, in this thread's own memory. */
  private readonly spilled: Uint8Array | undefined;

  constructor(
    private readonly memory: LinkMemory,
    header: Header,
    readonly bytes: number,
    private readonly onWhole: (chunk: UnexpectedChunk) => void,
  ) {
    super(header);
    const address = bytes > 0 ? memory.tryAllocate(bytes) : undefined;
    this.address = address ?? NO_ADDRESS;
    this.spilled = bytes > 0 && address === undefined ? new Uint8Array(bytes) : undefined;
  }

  write(from: number, offset: number, bytes: number): void {
    const { memory, spilled } = this;
    if (spilled) spilled.set(new Uint8Array(memory.buffer, from, bytes), offset);
    else memory.copy(this.address + offset, from, bytes);
  }

  end(): void {
    this.onWhole(this);
  }

  /** Hands the chunk on, as the socket would have. */
  copyTo(sink: ChunkSink): void {
    if (this.address !== NO_ADDRESS) return sink.write(this.address, 0, this.bytes);
    const { buffer, workspace } = this.memory;
    for (let offset = 0; offset < this.bytes; offset += workspace.bytes) {
      const piece = this.spilled!.subarray(offset, offset + workspace.bytes);
      new Uint8Array(buffer, workspace.address, piece.length).set(piece);
      sink.write(workspace.address, offset, piece.length);
    }
  }

  release(): void {
    if (this.address !== NO_ADDRESS) this.memory.free(this.address, this.bytes);
  }
}
