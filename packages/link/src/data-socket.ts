// One attempt at the receiver's end of a data link. The receiver dials, and so is the WebSocket client, because a client
// must mask what it sends, and masking the payload would cost a copy.
import { randomBytes } from 'node:crypto';
import { formatAddress } from '@hccl/settings';
import type { Timer } from '@hccl/base';
import type { LinkContext } from './context.js';
import { DialError } from './dial-error.js';
import { type FrameHandler, FrameReader } from './frame-reader.js';
import { ProtocolError } from './frame.js';
import { answerChallenge, type ChallengeResponse, type Dial, HANDSHAKE_MS, WRONG_TOKEN } from './handshake.js';
import { type Connection, writeTo } from './transport/transport.js';
import { acceptsUpgrade, maskedFrame, NORMAL_CLOSURE, OPCODE, upgradeRequest } from './websocket.js';

const KEY_BYTES = 16;
const CLOSE_CODE_BYTES = 2;
const EMPTY = Buffer.alloc(0);

/** One reading of the peer's clock, taken between two of ours. */
export interface ClockSample {
  sent: number;
  peer: number;
  received: number;
}

export interface DataSocketHandler extends Pick<FrameHandler, 'onHeader'> {
  /** The handshake has passed. */
  onOpen(sample: ClockSample): void;
  /** With no error, the peer closed it in good order. */
  onClose(error: Error | undefined): void;
}

export class DataSocket {
  readonly reader: FrameReader;
  private readonly connection: Connection;
  private readonly key = randomBytes(KEY_BYTES).toString('base64');
  private readonly handshakeTimer: Timer;
  private state: 'opening' | 'open' | 'closed' = 'opening';
  private response: ChallengeResponse | undefined;
  private respondedAt = 0;
  private awaitsPong = false;

  constructor(
    private readonly context: LinkContext,
    private readonly dial: Dial,
    private readonly handler: DataSocketHandler,
  ) {
    this.reader = new FrameReader(context.memory, {
      onResponse: (text) => this.onResponse(text),
      onMessage: (opcode, payload) => this.onMessage(opcode, payload),
      onHeader: handler.onHeader,
    });
    this.connection = context.transport.connect(dial.address, {
      inbox: this.reader.longRead,
      nextBuffer: this.reader.nextBuffer.bind(this.reader),
      onRead: this.onRead.bind(this),
    });
    this.connection.on('error', (error) => this.end(error));
    this.connection.on('close', () => this.end(new Error('the connection closed')));
    this.connection.write(upgradeRequest(formatAddress(dial.address), this.key));
    this.handshakeTimer = context.clock.after(HANDSHAKE_MS, () => this.end(DialError.timeout()));
  }

  get bytesRead(): number {
    return this.connection.bytesRead;
  }

  send(payload: Uint8Array, opcode: number = OPCODE.binary): void {
    if (!this.connection.writable) return;
    const frame = maskedFrame(opcode, payload);
    writeTo(this.context.transport, this.connection, frame, frame.length);
  }

  /** One at a time: `ws` ends a socket that owes many pongs, as that of a paused peer would. */
  ping(): void {
    if (this.state !== 'open' || this.awaitsPong) return;
    this.awaitsPong = true;
    this.send(EMPTY, OPCODE.ping);
  }

  /** Closes it in good order. Nothing more is read or reported. */
  close(): void {
    if (this.state === 'open') {
      const code = Buffer.alloc(CLOSE_CODE_BYTES);
      code.writeUInt16BE(NORMAL_CLOSURE);
      this.send(code, OPCODE.close);
      this.state = 'closed';
      this.context.transport.close(this.connection);
    } else if (this.state === 'opening') this.destroy();
  }

  private destroy(): void {
    this.state = 'closed';
    this.handshakeTimer.cancel();
    this.connection.destroy();
  }

  private end(error: Error | undefined): void {
    if (this.state === 'closed') return;
    if (error) this.destroy();
    else this.close();
    this.handler.onClose(error);
  }

  private onRead(bytes: number): void {
    const { reader } = this;
    const mayEndChunk = !reader.isWithinChunk(bytes);
    try {
      reader.consume(bytes);
    } catch (error) {
      if (!(error instanceof ProtocolError || error instanceof DialError)) throw error;
      this.end(error);
    }
    if (mayEndChunk) this.context.loop.turn();
  }

  private onResponse(text: string): void {
    if (!acceptsUpgrade(text, this.key)) throw new DialError('wrongJob', 'it is not a rank');
  }

  private onMessage(opcode: number, payload: Buffer): void {
    if (opcode === OPCODE.ping) this.send(payload, OPCODE.pong);
    else if (opcode === OPCODE.pong) this.awaitsPong = false;
    else if (opcode === OPCODE.close) this.onCloseFrame(payload);
    else if (this.response) this.onAnswer(this.response.readAnswer(payload));
    else this.onChallenge(payload);
  }

  private onChallenge(challenge: Buffer): void {
    this.response = answerChallenge(this.dial.token, challenge, this.dial.hello);
    this.respondedAt = this.context.clock.now();
    this.send(this.response.message);
  }

  private onAnswer(peerTime: number): void {
    if (this.state !== 'opening') return;
    this.state = 'open';
    this.handshakeTimer.cancel();
    this.reader.startChunks();
    this.handler.onOpen({ sent: this.respondedAt, peer: peerTime, received: this.context.clock.now() });
  }

  private onCloseFrame(payload: Buffer): void {
    const code = payload.length >= CLOSE_CODE_BYTES ? payload.readUInt16BE() : undefined;
    if (code === WRONG_TOKEN) throw new DialError('token', 'it has another token');
    const isOrderly = this.state === 'open' && code === NORMAL_CLOSURE;
    this.end(isOrderly ? undefined : new Error('it hung up'));
  }
}
