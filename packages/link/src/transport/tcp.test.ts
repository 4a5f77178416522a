import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { tcpTransport } from './tcp.js';
import { writeTo } from './transport.js';

async function socketPair() {
  const server = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const near = connect(server.address().port, '127.0.0.1');
  const [[far]] = await Promise.all([once(server, 'connection'), once(near, 'connect')]);
  server.close();
  return [near, far];
}

test.each([
  ['heads', 70_001, 0],
  ['bodies', 50, 1_000_003],
])('%s arrive whole and in order through a socket that fills up', async (_, headBytes, bodyBytes) => {
  const [near, far] = await socketPair();

  const sent = [];
  const write = () => {
    const [head, body] = [randomBytes(headBytes + 9), bodyBytes ? randomBytes(bodyBytes) : undefined];
    sent.push(head.subarray(0, headBytes), body ?? Buffer.alloc(0));
    return writeTo(tcpTransport, near, head, headBytes, body);
  };
  while (write());
  expect(write()).toBe(false);
  near.end();
  expect((await buffer(far)).equals(Buffer.concat(sent))).toBe(true);
});

test("nothing goes to a destroyed socket's number, which another may have taken", async () => {
  const [old, oldFar] = await socketPair();

  await once(old.destroy(), 'close');
  oldFar.destroy();
  const pairs = [await socketPair(), await socketPair()];
  writeTo(tcpTransport, old, Buffer.from('stray'), 5);
  const ends = pairs.flat().map((socket) => buffer(socket.end()));
  expect(Buffer.concat(await Promise.all(ends))).toHaveLength(0);
});
