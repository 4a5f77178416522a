import { createHash, randomBytes, randomInt } from 'node:crypto';
import { connect, type Socket } from 'node:net';
import { now } from '@hccl/base';
import { type Address, formatAddress } from '@hccl/cluster';
import { Descriptor } from './descriptor.js';
import { DescriptorReader } from './descriptor-reader.js';
import { type LinkHost, ProtocolError } from './frame.js';
import { BINARY, CLOSE, FrameReader, type FrameSink, PING, PONG } from './frame-reader.js';
import { answerChallenge, DialError, type Dialling, HANDSHAKE_MS, type Hello, WRONG_TOKEN } from './handshake.js';

const ACCEPT_SUFFIX = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';
const NORMAL_CLOSE = Buffer.from([1000 >> 8, 1000 & 255]);

/** One reading of the peer's clock, taken between two of ours. */
export interface ClockSample {
  sent: number;
  peer: number;
  received: number;
}

export interface DataSocketEvents extends Pick<FrameSink, 'chunk'> {
  opened(sample: ClockSample): void;
  /** With no error, the peer closed it in good order. */
  closed(error: Error | undefined): void;
}

/** The receiver's end of a link: a WebSocket client, because only the server's frames go unmasked. */
export class DataSocket {
  readonly reader: FrameReader;
  private readonly socket: Socket;
  private readonly key = randomBytes(16).toString('base64');
  private readonly timer: NodeJS.Timeout;
  private dialling: Dialling | undefined;
  private descriptor: Descriptor | undefined;
  private puller: DescriptorReader | undefined;
  private pulledBytes = 0;
  private provedAt = 0;
  private open = false;
  private ended = false;
  private awaitsPong = false;

  constructor(
    private readonly host: LinkHost,
    address: Address,
    private readonly token: string,
    private readonly hello: Hello,
    private readonly events: DataSocketEvents,
  ) {
    const sink = { chunk: events.chunk, response: this.onResponse.bind(this), message: this.onMessage.bind(this) };
    const reader = (this.reader = new FrameReader(host, sink));
    const callback = (bytes: number): boolean => {
      this.onRead(bytes);
      return true;
    };
    this.socket = connect({ ...address, noDelay: true, onread: { buffer: () => reader.nextBuffer(), callback } });
    this.socket.on('error', (error) => this.end(error)).on('close', () => this.end(new Error('the connection closed')));
    this.socket.write(
      `GET / HTTP/1.1\r\nHost: ${formatAddress(address)}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n` +
        `Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: ${this.key}\r\n\r\n`,
    );
    this.timer = setTimeout(() => this.end(DialError.timeout()), HANDSHAKE_MS);
  }

  get bytesRead(): number {
    return this.socket.bytesRead + this.pulledBytes;
  }

  /** Reads what has arrived, ahead of the event loop, and says whether there was anything. Undefined if it cannot. */
  pull(): boolean | undefined {
    const into = this.open ? this.reader.spareBuffer : undefined;
    if (!into || !(this.puller ??= new DescriptorReader(this.socket, this.host)).usable) return undefined;
    const bytes = this.puller.read(into);
    if (bytes === 0) return false;
    this.pulledBytes += bytes;
    this.onRead(bytes);
    return true;
  }

  send(payload: Uint8Array, opcode: number = BINARY): void {
    if (!this.socket.writable) return;
    const { length } = payload;
    const start = length < 126 ? 6 : 8;
    const frame = Buffer.allocUnsafe(start + length);
    frame[0] = 0x80 | opcode;
    frame[1] = 0x80 | Math.min(length, 126);
    if (length >= 126) frame.writeUInt16BE(length, 2);
    frame.writeUInt32LE(randomInt(2 ** 32), start - 4);
    for (let i = 0; i < length; i++) frame[start + i] = payload[i] ^ frame[start - 4 + (i & 3)];
    if (this.descriptor) this.descriptor.write(frame, frame.length);
    else this.socket.write(frame);
  }

  /** One at a time: `ws` ends a socket that owes many pongs, as that of a paused peer would. */
  ping(): void {
    if (!this.open || this.awaitsPong) return;
    this.awaitsPong = true;
    this.send(Buffer.alloc(0), PING);
  }

  /** Nothing more is read or reported. */
  close(): void {
    if (this.open) this.send(NORMAL_CLOSE, CLOSE);
    this.ended = true;
    clearTimeout(this.timer);
    this.socket.destroy();
  }

  private onRead(bytes: number): void {
    const { reader } = this;
    const changesNothing = reader.isWithinChunk(bytes);
    try {
      reader.consume(bytes);
    } catch (error) {
      if (!(error instanceof ProtocolError || error instanceof DialError)) throw error;
      this.end(error);
    }
    if (!changesNothing) this.host.turn();
  }

  private end(error: Error | undefined): void {
    if (this.ended) return;
    this.open &&= error === undefined;
    this.close();
    this.events.closed(error);
  }

  private onResponse(text: string): void {
    const accept = createHash('sha1')
      .update(this.key + ACCEPT_SUFFIX)
      .digest('base64');
    if (text.startsWith('HTTP/1.1 101') && /^sec-websocket-accept:\s*(\S+)/im.exec(text)?.[1] === accept) return;
    throw new DialError('stranger', 'it is not a rank');
  }

  private onMessage(opcode: number, payload: Buffer): void {
    if (opcode === PING) this.send(payload, PONG);
    else if (opcode === PONG) this.awaitsPong = false;
    else if (opcode === CLOSE) {
      if (payload.length >= 2 && payload.readUInt16BE() === WRONG_TOKEN)
        throw new DialError('token', 'it has another token');
      this.end(this.open && payload.subarray(0, 2).equals(NORMAL_CLOSE) ? undefined : new Error('it hung up'));
    } else if (opcode === BINARY && !this.dialling) {
      this.dialling = answerChallenge(this.token, payload, this.hello);
      this.provedAt = now();
      this.send(this.dialling.message);
    } else if (opcode === BINARY) {
      const peer = this.dialling!.check(payload);
      this.open = true;
      this.descriptor = new Descriptor(this.socket);
      clearTimeout(this.timer);
      this.reader.startChunks();
      this.events.opened({ sent: this.provedAt, peer, received: now() });
    }
  }
}
