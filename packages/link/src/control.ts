// Control connections carry all that ranks say outside of calls. They are neither paced nor flow-controlled.
import type { Socket } from 'node:net';
import { WebSocket } from 'ws';
import { formatAddress } from '@hccl/settings';
import { answerTimeout, type Clock, ignore } from '@hccl/base';
import { type MessageSchema, pack, unpack } from './codec.js';
import type { Networking } from './context.js';
import { DialError } from './dial-error.js';
import { answerChallenge, type ChallengeResponse, type Dial, HANDSHAKE_MS, WRONG_TOKEN } from './handshake.js';
import { MAX_MESSAGE_BYTES, type Upgraded } from './listener.js';
import { TLS_REQUIRED } from './transport/tls.js';
import type { Connection } from './transport/transport.js';
import { NORMAL_CLOSURE } from './websocket.js';

/** How long the other end gets to acknowledge a close. */
const CLOSE_MS = 1000;

export interface ControlHandler<T> {
  onMessage(message: T): void;
  onClose(): void;
  onHeartbeat?(): void;
}

export class ControlConnection<T> {
  readonly connection: Connection;
  private readonly ws: WebSocket;
  private handler: ControlHandler<T> | undefined;
  /** What came before `listen`. */
  private readonly backlog: T[] = [];

  constructor(
    private readonly clock: Clock,
    { ws, connection }: Upgraded,
    schema: MessageSchema<T>,
  ) {
    this.ws = ws;
    this.connection = connection;
    ws.on('message', (bytes: Buffer) => {
      const message = unpack(schema, bytes);
      if (message === undefined) ws.terminate();
      else if (this.handler) this.handler.onMessage(message);
      else this.backlog.push(message);
    });
    ws.on('pong', () => this.handler?.onHeartbeat?.());
    ws.once('close', () => this.handler?.onClose());
  }

  listen(handler: ControlHandler<T>): void {
    this.handler = handler;
    for (const message of this.backlog.splice(0)) this.handler.onMessage(message);
    if (this.ws.readyState === WebSocket.CLOSED) this.handler.onClose();
  }

  send(message: T): void {
    if (this.ws.readyState === WebSocket.OPEN) this.ws.send(pack(message));
  }

  /** Says only that this end is alive, as a pong that nobody asked for (RFC 6455, 5.5.3). */
  sendHeartbeat(): void {
    if (this.ws.readyState === WebSocket.OPEN) this.ws.pong();
  }

  /** What was sent still arrives, and nothing more is delivered. `onClosed` hears when the other end has read it all, or is given up on. */
  close(onClosed: () => void = ignore): void {
    const { ws } = this;
    this.handler = { onMessage: ignore, onClose: onClosed };
    if (ws.readyState === WebSocket.CLOSED) return onClosed();
    const timer = this.clock.after(CLOSE_MS, () => ws.terminate());
    ws.once('close', () => timer.cancel()).close(NORMAL_CLOSURE);
  }
}

export interface DialOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Rejects with a `DialError`. */
export function dialControl<T>(
  { clock, transport }: Networking,
  { address, token, hello }: Dial,
  schema: MessageSchema<T>,
  { signal, timeoutMs = HANDSHAKE_MS }: DialOptions = {},
): Promise<ControlConnection<T>> {
  return new Promise((resolve, reject) => {
    let connection: Connection;
    let response: ChallengeResponse | undefined;
    const ws = new WebSocket(`ws://${formatAddress(address)}`, {
      perMessageDeflate: false,
      maxPayload: MAX_MESSAGE_BYTES,
      createConnection: () => (connection = transport.connect(address)) as Socket,
    });

    const giveUp = (): void => fail(DialError.timeout());
    const timer = answerTimeout(clock, timeoutMs, giveUp);
    const stopListening = (): void => {
      timer.cancel();
      signal?.removeEventListener('abort', giveUp);
      ws.removeAllListeners().on('error', ignore);
    };
    const fail = (error: Error): void => {
      stopListening();
      ws.terminate();
      reject(DialError.from(error));
    };

    signal?.addEventListener('abort', giveUp);
    ws.on('error', fail);
    ws.on('unexpected-response', (_, { statusCode }) =>
      fail(
        statusCode === TLS_REQUIRED
          ? new DialError('tls', 'it uses TLS')
          : new Error(`it answered with HTTP status ${statusCode}`),
      ),
    );
    ws.on('close', (code) =>
      fail(code === WRONG_TOKEN ? new DialError('token', 'it has another token') : new Error('it hung up')),
    );
    ws.on('message', (bytes: Buffer) => {
      if (!response) {
        response = answerChallenge(token, bytes, hello);
        return ws.send(response.message);
      }
      try {
        response.readAnswer(bytes);
        stopListening();
        resolve(new ControlConnection(clock, { ws, connection }, schema));
      } catch (error) {
        fail(error as Error);
      }
    });
    if (signal?.aborted) giveUp();
  });
}
