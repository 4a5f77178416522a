import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { LONGEST_TIMER_MS, now } from '@hccl/base';
import { type WebSocket, WebSocketServer } from 'ws';
import { type Answer, checkProof, HANDSHAKE_MS, type Hello, newChallenge, WRONG_TOKEN } from './handshake.js';

/** Limits on connections that have not proved the token yet. */
export const MOST_UNPROVEN = 256;
const MOST_UNPROVEN_BYTES = 16 * 1024;
export const MOST_MESSAGE_BYTES = 16 * 2 ** 20;

const SERVER_OPTIONS = {
  noServer: true,
  clientTracking: false,
  maxPayload: MOST_MESSAGE_BYTES,
  // A peer may be paused with data still to read, and the heartbeat timeout says for how long.
  closeTimeout: LONGEST_TIMER_MS,
};

/** A dialler that knows the token. It must be welcomed or turned away. */
export interface Caller {
  hello: Hello;
  welcome(): { ws: WebSocket; socket: Socket };
  turnAway(verdict: Exclude<Answer['verdict'], 'welcome'>, reason: string): void;
}

export class Listener {
  private readonly server: Server;
  private readonly upgrader = new WebSocketServer(SERVER_OPTIONS);
  /** Oldest first. */
  private readonly unproven = new Map<Socket, NodeJS.Timeout>();

  constructor(
    private readonly token: string,
    private readonly onCaller: (caller: Caller) => void,
  ) {
    this.server = createServer({ maxHeaderSize: 8192 }, (request, response) => {
      response.writeHead(426, { Connection: 'close', Upgrade: 'websocket' }).end(() => request.socket.destroy());
    });
    this.server.on('connection', (socket) => this.guard(socket));
    this.server.on('upgrade', (request, socket, head) => this.upgrade(request, socket as Socket, head));
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** With no host, on all interfaces. */
  listen(host: string | undefined, port: number): Promise<void> {
    return new Promise((resolve, reject) => {
      // The listener stays: a later error, such as running out of descriptors in accept, must not end the thread.
      this.server.removeAllListeners('error').on('error', reject);
      this.server.removeAllListeners('listening').listen({ host, port, backlog: 4096 }, resolve);
    });
  }

  /** Stops accepting. Connections that were welcomed live on. */
  close(): void {
    this.server.close();
    for (const socket of this.unproven.keys()) socket.destroy();
  }

  private guard(socket: Socket): void {
    // The oldest makes room, so that idle strangers cannot keep a rank out. A rank that is dropped dials again.
    if (this.unproven.size >= MOST_UNPROVEN) {
      const [oldest] = this.unproven.keys();
      this.release(oldest);
      oldest.destroy();
    }
    this.unproven.set(
      socket,
      setTimeout(() => socket.destroy(), HANDSHAKE_MS),
    );
    socket.on('error', () => {}).once('close', () => this.release(socket));
  }

  private release(socket: Socket): void {
    clearTimeout(this.unproven.get(socket));
    this.unproven.delete(socket);
  }

  private upgrade(request: IncomingMessage, socket: Socket, head: Buffer): void {
    // Browsers always send an origin, and ranks never do.
    if (request.headers.origin !== undefined || request.headers['sec-websocket-origin'] !== undefined) {
      return void socket.end('HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n', () => socket.destroy());
    }
    this.upgrader.handleUpgrade(request, socket, head, (ws) => {
      const challenge = newChallenge();
      const limit = (): void => void (socket.bytesRead > MOST_UNPROVEN_BYTES && socket.destroy());
      socket.on('data', limit);
      ws.on('error', () => {}).send(challenge);
      ws.once('message', (message: Buffer) => {
        const admission = checkProof(this.token, challenge, message);
        if (!admission) return ws.close(WRONG_TOKEN);
        socket.off('data', limit);
        this.release(socket);
        this.onCaller({
          hello: admission.hello,
          welcome() {
            ws.send(admission.seal({ verdict: 'welcome', reason: '', time: now() }));
            return { ws, socket };
          },
          turnAway: (verdict, reason) =>
            ws.send(admission.seal({ verdict, reason, time: now() }), () => ws.terminate()),
        });
      });
    });
  }
}
