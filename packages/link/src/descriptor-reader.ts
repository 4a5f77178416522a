// Reads a socket without the event loop, which is a fifth of the time of a small call. It goes through WASI because
// an empty read is then only a number, where `fs` builds and throws an error that costs more than the loop.
import type { Socket } from 'node:net';
import { descriptorOf } from './descriptor.js';
import type { LinkHost } from './frame.js';

type WasiRead = (fd: number, vectors: number, count: number, result: number) => number;

/** Undefined where WASI is missing or forbidden. The socket becomes its descriptor 0. */
function wasiRead(fd: number, memory: WebAssembly.Memory): WasiRead | undefined {
  try {
    const wasi = new (process.getBuiltinModule('node:wasi').WASI)({ version: 'preview1', stdin: fd });
    wasi.initialize({ exports: { memory } });
    // The proxy keeps V8 from making it a fast API call, in which Node's WASI can start a collection and crash.
    return new Proxy(wasi.wasiImport.fd_read, {});
  } catch {
    return undefined;
  }
}

/** A shortcut that may always decline. The socket goes on reading too, and it alone reports errors and the end. */
export class DescriptorReader {
  private readonly call: WasiRead | undefined;
  /** The address and length to read to, and then how much was read. */
  private readonly words: Uint32Array;
  private readonly at: number;

  /** The socket must be connected. */
  constructor(
    private readonly socket: Socket,
    { memory, ioWords }: Pick<LinkHost, 'memory' | 'ioWords'>,
  ) {
    const fd = descriptorOf(socket);
    this.call = fd < 0 ? undefined : wasiRead(fd, memory);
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
