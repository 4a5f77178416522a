// The sidecar's end of its socket. A large payload is read straight into its buffer, and written straight from it.
import { Socket, type SocketConstructorOpts } from 'node:net';
import { ignore, KIB, MIB } from '@hccl/base';
import { copyBytes } from '@hccl/device';
import { takeBuffer } from './buffers.js';
import type { FromPython, ToPython } from './protocol.js';

const LENGTH_BYTES = 4;
const INBOX_BYTES = 64 * KIB;
/** A payload up to this size is copied behind its JSON, so that one write carries both. */
const MAX_JOINED_BYTES = 16 * KIB;
/** libuv counts the bytes of one read or write in 31 bits. */
const MAX_PIECE_BYTES = 1024 * MIB;
const NOTHING = new Uint8Array();

export class Connection {
  private readonly socket: Socket;
  private readonly inbox = Buffer.allocUnsafeSlow(INBOX_BYTES);
  /** The start of a message whose JSON is not all here yet. */
  private unread: Buffer = Buffer.alloc(0);
  /** The message whose payload is arriving. */
  private open: { message: FromPython; payload: Uint8Array; filled: number } | undefined;

  /** `onMessage` must release the payload. */
  constructor(
    fd: number,
    private readonly onMessage: (message: FromPython, payload: Uint8Array) => void,
    onClose: () => void,
  ) {
    const onread = { buffer: () => this.nextBuffer(), callback: (bytes: number) => this.onRead(bytes) };
    this.socket = new Socket({ fd, onread } as SocketConstructorOpts);
    this.socket.on('error', ignore).on('end', onClose).on('close', onClose);
  }

  /** `onSent` is called once the payload is no longer needed. */
  send(message: ToPython, payload: Uint8Array = NOTHING, onSent: () => void = ignore): void {
    const json = JSON.stringify({ ...message, bytes: payload.length });
    const jsonBytes = Buffer.byteLength(json);
    const isJoined = payload.length <= MAX_JOINED_BYTES;
    const head = Buffer.allocUnsafe(LENGTH_BYTES + jsonBytes + (isJoined ? payload.length : 0));
    head.writeUInt32LE(jsonBytes);
    head.write(json, LENGTH_BYTES);
    if (isJoined) head.set(payload, LENGTH_BYTES + jsonBytes);
    this.socket.write(head);
    if (isJoined) return onSent();
    for (let at = 0; at < payload.length; at += MAX_PIECE_BYTES) {
      const isLast = at + MAX_PIECE_BYTES >= payload.length;
      this.socket.write(payload.subarray(at, at + MAX_PIECE_BYTES), isLast ? onSent : undefined);
    }
  }

  private nextBuffer(): Uint8Array {
    const { open } = this;
    return open ? open.payload.subarray(open.filled, open.filled + MAX_PIECE_BYTES) : this.inbox;
  }

  private onRead(bytes: number): void {
    if (this.open) return this.onFilled(bytes);
    const fresh = this.inbox.subarray(0, bytes);
    let data = this.unread.length > 0 ? Buffer.concat([this.unread, fresh]) : fresh;
    while (data.length >= LENGTH_BYTES && data.length >= LENGTH_BYTES + data.readUInt32LE()) {
      const jsonEnd = LENGTH_BYTES + data.readUInt32LE();
      const message: FromPython = JSON.parse(data.toString('utf8', LENGTH_BYTES, jsonEnd));
      const start = data.subarray(jsonEnd, jsonEnd + message.bytes);
      this.open = { message, payload: takeBuffer(message.bytes), filled: 0 };
      copyBytes(this.open.payload.subarray(0, start.length), start);
      this.onFilled(start.length);
      data = data.subarray(jsonEnd + start.length);
    }
    this.unread = Buffer.from(data);
  }

  private onFilled(bytes: number): void {
    const open = this.open!;
    open.filled += bytes;
    if (open.filled < open.payload.length) return;
    this.open = undefined;
    this.onMessage(open.message, open.payload);
  }
}
