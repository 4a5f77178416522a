// Writes to a socket's own descriptor. Node's streams add a tenth to the time of a small call.
import { writeSync, writevSync } from 'node:fs';
import type { Socket } from 'node:net';

/** Only whole chunks gain from being cut: halves of one are faster in a single write. */
const MOST_UNCUT_BYTES = 768 * 1024;

/** -1 if it has none. Node does not document the descriptor, and has none on Windows. */
export const descriptorOf = (socket: Socket): number => (socket as { _handle?: { fd?: number } })._handle?.fd ?? -1;

/** A shortcut that may always decline. The socket then does the work, and it alone reports errors and the end. */
export class Descriptor {
  private readonly fd: number;

  /** The socket must be connected. A large body is cut into writes of `writeBytes`, which must exceed any head. */
  constructor(
    private readonly socket: Socket,
    private readonly writeBytes: number = Infinity,
  ) {
    this.fd = descriptorOf(socket);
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
    const { fd, writeBytes } = this;
    let taken = 0;
    try {
      if (!body) return writeSync(fd, head, 0, length, null);
      if (body.length <= MOST_UNCUT_BYTES || writeBytes === Infinity)
        return writevSync(fd, [head.subarray(0, length), body]);
      const total = length + body.length;
      taken = writevSync(fd, [head.subarray(0, length), body.subarray(0, writeBytes - length)]);
      for (let offered = writeBytes; taken === offered && taken < total; offered += writeBytes)
        taken += writeSync(fd, body, taken - length, Math.min(writeBytes, total - taken), null);
      return taken;
    } catch {
      return taken;
    }
  }
}
