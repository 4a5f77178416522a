// Reads a socket without the event loop, which is a fifth of the time of a small call. It goes through WASI because
// an empty read is then only a number, where `fs` builds and throws an error that costs more than the loop.
import type { Socket } from 'node:net';
import { wasiCall } from '@hccl/cluster';
import { descriptorOf } from './descriptor.js';
import type { LinkHost } from './frame.js';

/** A shortcut that may always decline. The socket goes on reading too, and it alone reports errors and the end. */
export class DescriptorReader {
  private readonly call: ReturnType<typeof wasiCall>;
  /** The address and length to read to, and then how much was read. */
  private readonly words: Uint32Array;
  private readonly at: number;

  /** The socket must be connected. */
  constructor(
    private readonly socket: Socket,
    { memory, ioWords }: Pick<LinkHost, 'memory' | 'ioWords'>,
  ) {
    const fd = descriptorOf(socket);
    this.call = fd < 0 ? undefined : wasiCall('fd_read', memory, fd);
    this.words = new Uint32Array(memory.buffer, (this.at = ioWords), 3);
  }

  get usable(): boolean {
    return this.call !== undefined && !this.socket.destroyed;
  }

  /** Reads what has arrived into a view of device memory. Gives how many bytes that was, and never waits. */
  read(into: Uint8Array): number {
    if (!this.usable) return 0;
    const { words, at } = this;
    words[0] = into.byteOffset;
    words[1] = into.length;
    return this.call!(0, at, 1, at + 8) === 0 ? words[2] : 0;
  }
}
