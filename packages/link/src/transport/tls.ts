// TLS over another transport. Both ends derive a pre-shared key from the job's token, so there are no certificates.
import { createHmac } from 'node:crypto';
import { connect, type ConnectionOptions, createServer, type TLSSocket } from 'node:tls';
import type { Address, Security } from '@hccl/settings';
import { ignore } from '@hccl/base';
import type { Networking } from '../context.js';
import { tcpTransport } from './tcp.js';
import type { DirectReader, Transport } from './transport.js';

/** The HTTP status for a dialler that does not speak TLS, as nginx numbers it. */
export const TLS_REQUIRED = 497;

const IDENTITY = 'hccl-node';
/** The first byte of a TLS connection. */
const HANDSHAKE_RECORD = 22;
// OpenSSL takes a pre-shared key only with a SHA-256 suite. No authority is trusted.
const OPTIONS = { minVersion: 'TLSv1.3' as const, ciphers: 'TLS_AES_128_GCM_SHA256', ca: [] };

/**
 * Decrypts into the reader's inbox, which saves a buffer for each record and a slow copy into shared memory. Node does
 * that only on a socket that it has dialled itself. It may still write the buffer after the socket has been destroyed,
 * so that must never be the memory of a call.
 */
function connectInPlace(address: Address, options: ConnectionOptions, reader: DirectReader): TLSSocket {
  const callback = (bytes: number): boolean => {
    if (socket.writable) reader.onRead(bytes);
    return true;
  };
  const inPlace = { ...options, ...address, onread: { buffer: reader.inbox, callback } };
  const socket = connect(inPlace).setNoDelay(true);
  return socket;
}

/** The same for any other transport, by a copy. */
function feed(socket: TLSSocket, reader: DirectReader): void {
  socket.on('data', (plain: Buffer) => {
    for (let at = 0; at < plain.length && socket.writable;) {
      const bytes = plain.copy(reader.inbox, 0, at);
      at += bytes;
      reader.onRead(bytes);
    }
  });
}

function tlsOver(plain: Transport, token: string): Transport {
  const psk = createHmac('sha256', token).update('tls').digest();
  const dialling: ConnectionOptions = {
    ...OPTIONS,
    pskCallback: () => ({ psk, identity: IDENTITY }),
    // Node asks this only of a listener that has offered a certificate in place of the key.
    checkServerIdentity: () => new Error('it does not know the token'),
  };
  return {
    listen: (host, port, onConnection) => plain.listen(host, port, onConnection),
    findShortage: () => plain.findShortage(),
    writeDirectly: () => 0,
    // A write is not handed to the kernel at once, as it is on a bare socket.
    close: (connection) => void connection.end(() => connection.destroy()),

    connect(address, reader) {
      if (reader && plain === tcpTransport) return connectInPlace(address, dialling, reader);
      const socket = connect({ ...dialling, socket: plain.connect(address) });
      if (reader) feed(socket, reader);
      return socket;
    },

    secure(accepted, onSecure) {
      accepted.once('data', (first: Buffer) => {
        if (first[0] !== HANDSHAKE_RECORD)
          return void accepted.end(`HTTP/1.1 ${TLS_REQUIRED} TLS Required\r\nConnection: close\r\n\r\n`, () =>
            accepted.destroy(),
          );
        accepted.pause().unshift(first);
        const server = createServer({ ...OPTIONS, pskCallback: () => psk }, onSecure);
        server.on('tlsClientError', ignore).emit('connection', accepted);
      });
    },
  };
}

/** The same, with TLS on its transport if the job asks for that. */
export const securedBy = <T extends Networking>(networking: T, { token, tls }: Security): T =>
  tls ? { ...networking, transport: tlsOver(networking.transport, token) } : networking;
