import type { Socket } from 'node:net';
import { type Address, formatAddress } from '@hccl/cluster';
import { WebSocket } from 'ws';
import type * as z from 'zod/mini';
import { pack, unpack } from './codec.js';
import { answerChallenge, DialError, type Dialling, HANDSHAKE_MS, type Hello, WRONG_TOKEN } from './handshake.js';
import { MOST_MESSAGE_BYTES } from './listener.js';

const CLOSE_MS = 1000;

/** A connection for control messages, which are neither paced nor flow-controlled. */
export class Control<T> {
  /** What came before `listen`. Undefined stands for the close. */
  private backlog: (T | undefined)[] = [];
  private deliver = (message: T | undefined): void => void this.backlog.push(message);

  constructor(
    private readonly ws: WebSocket,
    readonly socket: Socket,
    schema: z.ZodMiniType<T>,
  ) {
    ws.on('message', (bytes: Buffer) => {
      const message = unpack(schema, bytes);
      if (message === undefined) ws.terminate();
      else this.deliver(message);
    });
    if (ws.readyState === WebSocket.CLOSED) this.deliver(undefined);
    else ws.once('close', () => this.deliver(undefined));
  }

  listen(onMessage: (message: T) => void, onClose: () => void, onBeat?: () => void): void {
    if (onBeat) this.ws.on('pong', onBeat);
    this.deliver = (message): void => (message === undefined ? onClose() : onMessage(message));
    this.backlog.splice(0).forEach(this.deliver);
  }

  send(message: T): void {
    if (this.ws.readyState === WebSocket.OPEN) this.ws.send(pack(message));
  }

  /** Says only that this end is alive, as a pong that nobody asked for (RFC 6455, 5.5.3). */
  beat(): void {
    if (this.ws.readyState === WebSocket.OPEN) this.ws.pong();
  }

  /** What was sent still arrives, and nothing more is delivered. */
  close(): void {
    this.deliver = (): void => {};
    this.ws.removeAllListeners('pong');
    if (this.ws.readyState === WebSocket.CLOSED) return;
    const timer = setTimeout(() => this.ws.terminate(), CLOSE_MS);
    this.ws.once('close', () => clearTimeout(timer)).close(1000);
  }
}

export interface DialOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
}

/** Rejects with a `DialError`. */
export function dialControl<T>(
  address: Address,
  token: string,
  hello: Hello,
  schema: z.ZodMiniType<T>,
  { signal, timeoutMs = HANDSHAKE_MS }: DialOptions = {},
): Promise<Control<T>> {
  return new Promise((resolve, reject) => {
    const ws = new WebSocket(`ws://${formatAddress(address)}`, {
      perMessageDeflate: false,
      maxPayload: MOST_MESSAGE_BYTES,
    });
    let socket: Socket;
    let dialling: Dialling | undefined;
    const giveUp = (): void => fail(DialError.timeout());
    // Sockets are read before immediates run, so an answer that came during a pause of this process still counts.
    let last: NodeJS.Immediate | undefined;
    const timer = setTimeout(() => (last = setImmediate(giveUp)), timeoutMs);
    const finish = (): void => {
      clearTimeout(timer);
      clearImmediate(last);
      signal?.removeEventListener('abort', giveUp);
      ws.removeAllListeners().on('error', () => {});
    };
    const fail = (error: Error): void => {
      finish();
      ws.terminate();
      reject(DialError.from(error));
    };
    signal?.addEventListener('abort', giveUp);
    ws.on('upgrade', (response) => (socket = response.socket)).on('error', fail);
    ws.on('close', (code) =>
      fail(code === WRONG_TOKEN ? new DialError('token', 'it has another token') : new Error('it hung up')),
    );
    ws.on('message', (bytes: Buffer) => {
      if (!dialling) return ws.send((dialling = answerChallenge(token, bytes, hello)).message);
      try {
        dialling.check(bytes);
        finish();
        resolve(new Control(ws, socket, schema));
      } catch (error) {
        fail(error as Error);
      }
    });
    if (signal?.aborted) giveUp();
  });
}
