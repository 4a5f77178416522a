// TLS over another transport. Both ends derive a pre-shared key from the job's token, so there are no certificates.
import { createHmac } from 'node:crypto';
import { connect, createServer, type TLSSocket } from 'node:tls';
import type { Security } from '@hccl/settings';
import { ignore } from '@hccl/base';
import type { Networking } from '../context.js';
import type { DirectReader, Transport } from './transport.js';

/** The HTTP status for a dialler that does not speak TLS, as nginx numbers it. */
export const TLS_REQUIRED = 497;

const IDENTITY = 'hccl-node';
/** The first byte of a TLS connection. */
const HANDSHAKE_RECORD = 22;
// OpenSSL takes a pre-shared key only with a SHA-256 suite. No authority is trusted.
const OPTIONS = { minVersion: 'TLSv1.3' as const, ciphers: 'TLS_AES_128_GCM_SHA256', ca: [] };

function feed(socket: TLSSocket, reader: DirectReader): void {
  socket.on('data', (plain: Buffer) => {
    for (let at = 0; at < plain.length && socket.writable;) {
      const bytes = plain.copy(reader.nextBuffer(), 0, at);
      at += bytes;
      reader.onRead(bytes);
    }
  });
}

function tlsOver(plain: Transport, token: string): Transport {
  const psk = createHmac('sha256', token).update('tls').digest();
  return {
    listen: (host, port, onConnection) => plain.listen(host, port, onConnection),
    findShortage: () => plain.findShortage(),
    writeDirectly: () => 0,
    // A write is not handed to the kernel at once, as it is on a bare socket.
    close: (connection) => void connection.end(() => connection.destroy()),

    connect(address, reader) {
      const socket = connect({
        ...OPTIONS,
        socket: plain.connect(address),
        pskCallback: () => ({ psk, identity: IDENTITY }),
        // Node asks this only of a listener that has offered a certificate in place of the key.
        checkServerIdentity: () => new Error('it does not know the token'),
      });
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
