// The transport of real ranks.
import { once } from 'node:events';
import { closeSync, openSync, writeSync, writevSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { devNull } from 'node:os';
import { ignore } from '@hccl/base';
import { shortageIn } from './shortage.js';
import type { Transport } from './transport.js';

/** Enough for all ranks of a large job to dial the root at once. */
const BACKLOG = 4096;

export const tcpTransport: Transport = {
  async listen(host, port, onConnection) {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, onConnection);
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
    // A later error, such as running out of descriptors in accept, must not end the thread.
    server.on('error', ignore);
    return { port: (server.address() as AddressInfo).port, close: () => void server.close() };
  },

  connect(address, reader) {
    const onread = reader && {
      buffer: (): Uint8Array => reader.nextBuffer(),
      callback(bytes: number): boolean {
        reader.onRead(bytes);
        return true;
      },
    };
    return connect({ ...address, noDelay: true, onread });
  },

  close: (connection) => void connection.destroy(),

  // Writing to the socket's descriptor saves a tenth of the time of a small call. The price is `_handle`, which Node does
  // not document, and which has no descriptor on Windows. It would also bypass TLS, so it must stay in this transport.
  writeDirectly(connection, head, headBytes, body) {
    const descriptor = (connection as { _handle?: { fd?: number } })._handle?.fd ?? -1;
    if (descriptor < 0) return 0;
    try {
      if (body) return writevSync(descriptor, [head.subarray(0, headBytes), body]);
      return writeSync(descriptor, head, 0, headBytes, null);
    } catch {
      // The socket is full or broken. Its stream will wait, or report the error.
      return 0;
    }
  },

  // A listener that has no descriptor for a connection hangs up and reports nothing, so the only way to know is to try.
  findShortage() {
    try {
      closeSync(openSync(devNull, 'r'));
      return undefined;
    } catch (error) {
      return shortageIn(error);
    }
  },
};
