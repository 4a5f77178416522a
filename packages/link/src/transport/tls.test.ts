// The dialling end of a data link under TLS, on real sockets.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { ignore } from '@hccl/base';
import { DialError } from '../dial-error.js';
import { tcpTransport } from './tcp.js';
import { securedBy } from './tls.js';

const SENT = randomBytes(300_001);

const transportWith = (token) => securedBy({ transport: tcpTransport }, { token, tls: true }).transport;

/** Listens, and sends `SENT` to whoever knows the token. */
async function sender(token) {
  const transport = transportWith(token);
  const acceptor = await transport.listen('127.0.0.1', 0, (accepted) =>
    transport.secure(accepted.on('error', ignore), (connection) => connection.on('error', ignore).end(SENT)),
  );
  onTestFinished(() => acceptor.close());
  return acceptor;
}

function dial(token, { port }, { inboxBytes = 100_000, afterRead = ignore } = {}) {
  const transport = transportWith(token);
  const [inbox, callMemory] = [Buffer.from(new SharedArrayBuffer(inboxBytes)), Buffer.alloc(inboxBytes)];
  const pieces = [];
  const connection = transport.connect(
    { host: '127.0.0.1', port },
    {
      inbox,
      nextBuffer: () => callMemory,
      onRead(bytes) {
        pieces.push(Buffer.from(inbox.subarray(0, bytes)));
        afterRead(transport, connection);
      },
    },
  );
  return { connection, pieces, callMemory };
}

test.each([1000, 100_000])('all bytes come in order through an inbox of %i bytes', async (inboxBytes) => {
  const { connection, pieces } = dial('one', await sender('one'), { inboxBytes });
  await once(connection, 'close');
  expect(Buffer.concat(pieces).equals(SENT)).toBe(true);
  expect(connection.bytesRead).toBe(SENT.length);
});

test.each([
  ['closed', (transport, connection) => transport.close(connection)],
  ['destroyed', (_, connection) => connection.destroy()],
])("a connection that is %s between records delivers no more, and spares a call's memory", async (_, afterRead) => {
  const { connection, pieces, callMemory } = dial('one', await sender('one'), { afterRead });
  await once(connection, 'close');
  expect(pieces).toHaveLength(1);
  expect(callMemory.some(Boolean)).toBe(false);
});

test('another token is told apart from a port where nothing listens', async () => {
  const acceptor = await sender('one');
  const failureOf = async ({ connection }) => DialError.from((await once(connection, 'error'))[0]).kind;
  expect(await failureOf(dial('two', acceptor))).toBe('token');
  acceptor.close();
  expect(await failureOf(dial('one', acceptor))).toBe('refused');
});
