// Writes to a socket's own descriptor. Node's streams add a tenth to the time of a small call.
import { writeSync, writevSync } from 'node:fs';
import type { Socket } from 'node:net';

/**
 * A shortcut that may always decline. The socket then does the work, and it alone reports errors and the end.
 * Node does not document the descriptor, and has none on Windows.
 */
export class Descriptor {
  private readonly fd: number;

  /** The socket must be connected. */
  constructor(private readonly socket: Socket) {
    this.fd = (socket as { _handle?: { fd?: number } })._handle?.fd ?? -1;
  }

  /** Writes `length` bytes of `head`, then `body`. False if the socket holds a rest, which it reads by reference. */
  write(head: Uint8Array, length: number, body?: Uint8Array): boolean {
    const { socket } = this;
    const taken = this.fd >= 0 && socket.writable && socket.writableLength === 0 ? this.offer(head, length, body) : 0;
    if (taken === length + (body ? body.length : 0)) return true;
    socket.cork();
    if (taken < length) socket.write(head.subarray(taken, length));
    if (body) socket.write(body.subarray(Math.max(0, taken - length)));
    socket.uncork();
    return socket.writableLength === 0;
  }

  private offer(head: Uint8Array, length: number, body: Uint8Array | undefined): number {
    try {
      return body ? writevSync(this.fd, [head.subarray(0, length), body]) : writeSync(this.fd, head, 0, length, null);
    } catch {
      return 0;
    }
  }
}
