// Accepts connections from other ranks: the WebSocket upgrade, the handshake, and limits on what a stranger can cost.
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { type WebSocket, WebSocketServer } from 'ws';
import { ignore, KIB, MAX_TIMER_MS, MIB, type Timer } from '@hccl/base';
import type { Networking } from './context.js';
import type { Refusal } from './dial-error.js';
import { checkProof, HANDSHAKE_MS, type Hello, newChallenge, type ProvenHello, WRONG_TOKEN } from './handshake.js';
import type { Acceptor, Connection } from './transport/transport.js';

/** Limits on connections that have not proved the token yet. */
const MAX_UNPROVEN = 256;
const MAX_UNPROVEN_BYTES = 16 * KIB;
const MAX_HTTP_HEADER_BYTES = 8 * KIB;
export const MAX_MESSAGE_BYTES = 16 * MIB;

const SERVER_OPTIONS = {
  noServer: true,
  clientTracking: false,
  maxPayload: MAX_MESSAGE_BYTES,
  // A peer may be paused with data still to read, and the heartbeat timeout says for how long.
  closeTimeout: MAX_TIMER_MS,
};

/** An open WebSocket, and the connection under it. */
export interface Upgraded {
  ws: WebSocket;
  connection: Connection;
}

/** A dialler that knows the token. It must be accepted or refused. */
export interface IncomingConnection {
  hello: Hello;
  accept(): Upgraded;
  refuse(refusal: Refusal, reason: string): void;
}

export class Listener {
  /** This server never listens, and only parses the requests on connections that the transport has accepted. */
  private readonly http: Server;
  private readonly upgrader = new WebSocketServer(SERVER_OPTIONS);
  /** Oldest first, each with the timer that ends it. */
  private readonly unproven = new Map<Connection, Timer>();
  private acceptor: Acceptor | undefined;

  constructor(
    private readonly networking: Networking,
    private readonly token: string,
    private readonly onIncoming: (incoming: IncomingConnection) => void,
  ) {
    this.http = createServer({ maxHeaderSize: MAX_HTTP_HEADER_BYTES }, (request, response) => {
      response.writeHead(426, { Connection: 'close', Upgrade: 'websocket' }).end(() => request.socket.destroy());
    });
    this.http.on('upgrade', (request, connection, head) => this.upgrade(request, connection as Connection, head));
  }

  /** As `Transport.listen`. Gives the port. After a failure it may be called again. */
  async listen(host: string | undefined, port: number): Promise<number> {
    this.acceptor = await this.networking.transport.listen(host, port, (connection) => this.onConnection(connection));
    return this.acceptor.port;
  }

  /** Stops accepting. Connections that were accepted live on. */
  close(): void {
    this.acceptor?.close();
    for (const connection of this.unproven.keys()) connection.destroy();
  }

  private onConnection(accepted: Connection): void {
    const { transport } = this.networking;
    this.guard(accepted);
    if (!transport.secure) return void this.http.emit('connection', accepted);
    transport.secure(accepted, (connection) => {
      this.stopGuarding(accepted);
      this.guard(connection);
      this.http.emit('connection', connection);
    });
  }

  private guard(connection: Connection): void {
    // The oldest makes room, so that idle strangers cannot keep a rank out. A rank that is dropped dials again.
    if (this.unproven.size >= MAX_UNPROVEN) {
      const [oldest] = this.unproven.keys();
      this.stopGuarding(oldest);
      oldest.destroy();
    }
    const timer = this.networking.clock.after(HANDSHAKE_MS, () => connection.destroy());
    this.unproven.set(connection, timer);
    connection.on('error', ignore).once('close', () => this.stopGuarding(connection));
  }

  private stopGuarding(connection: Connection): void {
    this.unproven.get(connection)?.cancel();
    this.unproven.delete(connection);
  }

  private upgrade(request: IncomingMessage, connection: Connection, head: Buffer): void {
    // Browsers always send an origin, and ranks never do.
    const isBrowser = 'origin' in request.headers || 'sec-websocket-origin' in request.headers;
    if (isBrowser) connection.end('HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n', () => connection.destroy());
    else this.upgrader.handleUpgrade(request, connection, head, (ws) => this.challenge({ ws, connection }));
  }

  private challenge(upgraded: Upgraded): void {
    const { ws, connection } = upgraded;
    const challenge = newChallenge();
    const limitBytes = (): void => {
      if (connection.bytesRead > MAX_UNPROVEN_BYTES) connection.destroy();
    };
    connection.on('data', limitBytes);
    ws.on('error', ignore).send(challenge);
    ws.once('message', (message: Buffer) => {
      const proven = checkProof(this.token, challenge, message);
      if (!proven) return ws.close(WRONG_TOKEN);
      connection.off('data', limitBytes);
      this.stopGuarding(connection);
      this.onIncoming(this.incoming(upgraded, proven));
    });
  }

  private incoming(upgraded: Upgraded, { hello, seal }: ProvenHello): IncomingConnection {
    const { ws } = upgraded;
    const { clock } = this.networking;
    return {
      hello,
      accept() {
        ws.send(seal({ verdict: 'welcome', reason: '', time: clock.now() }));
        return upgraded;
      },
      refuse: (verdict, reason) => ws.send(seal({ verdict, reason, time: clock.now() }), () => ws.terminate()),
    };
  }
}
