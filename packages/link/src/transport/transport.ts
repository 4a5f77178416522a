// The seam below WebSocket: whatever carries bytes between two ranks. All sockets are made through a `Transport`, so the
// code above runs unchanged on TCP, on TLS and, in tests, in memory.
import type { Duplex } from 'node:stream';
import type { Address } from '@hccl/settings';

/** The part of `net.Socket` that links use. */
export interface Connection extends Duplex {
  readonly bytesRead: number;
  readonly localAddress?: string;
  readonly remoteAddress?: string;
  setKeepAlive?(enable: boolean, idleMs: number): unknown;
}

/** Takes a connection's bytes in place of its `data` events, in buffers of its own choice. */
export interface DirectReader {
  /** Where to read for a transport that never asks for `nextBuffer`. Between events it holds nothing of value. */
  readonly inbox: Uint8Array;
  /** Asked at the start, and after each read. The answer is kept until the next bytes come, however long that is. */
  nextBuffer(): Uint8Array;
  onRead(bytes: number): void;
}

export interface Acceptor {
  readonly port: number;
  /** Connections that it has accepted live on. */
  close(): void;
}

/** A transport's errors carry the system's codes, such as `EADDRINUSE` and `ECONNREFUSED`. */
export interface Transport {
  /** With no host it listens on all interfaces, and port 0 takes a free one. */
  listen(host: string | undefined, port: number, onConnection: (connection: Connection) => void): Promise<Acceptor>;
  connect(address: Address, reader?: DirectReader): Connection;
  /** Where there is encryption, a listener must pass each connection through this, and use the one that it gets. */
  secure?(accepted: Connection, onSecure: (connection: Connection) => void): void;
  /** Ends a connection at once, but for the few bytes that were last written to it. Its reader gets no more. */
  close(connection: Connection): void;
  /**
   * A shortcut past the stream, for an open connection with nothing buffered. It writes as much as it can at once of
   * `headBytes` of `head` and then `body`, and gives how many bytes that was. It may always give 0.
   */
  writeDirectly(connection: Connection, head: Uint8Array, headBytes: number, body: Uint8Array | undefined): number;
  /** What this process has run out of, if it could not take another connection now. */
  findShortage(): string | undefined;
}

/** Gives false if the connection holds some of it back. It then still reads `head` and `body`, which must not change. */
export function writeTo(
  transport: Transport,
  connection: Connection,
  head: Uint8Array,
  headBytes: number,
  body?: Uint8Array,
): boolean {
  const isClear = connection.writable && connection.writableLength === 0;
  const written = isClear ? transport.writeDirectly(connection, head, headBytes, body) : 0;
  if (written === headBytes + (body ? body.length : 0)) return true;
  connection.cork();
  if (written < headBytes) connection.write(head.subarray(written, headBytes));
  if (body) connection.write(body.subarray(Math.max(0, written - headBytes)));
  connection.uncork();
  return connection.writableLength === 0;
}
