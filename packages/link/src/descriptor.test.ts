import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { Descriptor } from './descriptor.js';
import { DescriptorReader } from './descriptor-reader.js';

async function socketPair() {
  const server = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const near = connect(server.address().port, '127.0.0.1');
  const [[far]] = await Promise.all([once(server, 'connection'), once(near, 'connect')]);
  server.close();
  return [near, far];
}

test.each([
  ['heads', 70_001, 0, Infinity],
  ['bodies', 50, 1_000_003, Infinity],
  ['bodies in several writes', 50, 1_000_003, 130_001],
  ['bodies that end with a whole write', 70_000, 930_000, 100_000],
])('%s arrive whole and in order through a socket that fills up', async (_, headBytes, bodyBytes, writeBytes) => {
  const [near, far] = await socketPair();
  const descriptor = new Descriptor(near, writeBytes);
  const sent = [];
  const write = () => {
    const [head, body] = [randomBytes(headBytes + 9), bodyBytes ? randomBytes(bodyBytes) : undefined];
    sent.push(head.subarray(0, headBytes), body ?? Buffer.alloc(0));
    return descriptor.write(head, headBytes, body);
  };
  while (write());
  expect(write()).toBe(false);
  near.end();
  expect((await buffer(far)).equals(Buffer.concat(sent))).toBe(true);
});

test("nothing goes to a destroyed socket's number, which another may have taken", async () => {
  const [old, oldFar] = await socketPair();
  const descriptor = new Descriptor(old);
  await once(old.destroy(), 'close');
  oldFar.destroy();
  const pairs = [await socketPair(), await socketPair()];
  descriptor.write(Buffer.from('stray'), 5);
  const ends = pairs.flat().map((socket) => buffer(socket.end()));
  expect(Buffer.concat(await Promise.all(ends))).toHaveLength(0);
});

function readerOf(socket) {
  const memory = new WebAssembly.Memory({ initial: 65536, maximum: 65536, shared: true });
  const reader = new DescriptorReader(socket, { memory, ioWords: 64 });
  const into = Buffer.from(memory.buffer, 3 * 2 ** 30 + 1, 4);
  return () => into.toString('latin1', 0, reader.read(into));
}

test('a read gives what has arrived, as far as it fits, and leaves the rest and the end to the socket', async () => {
  const [near, far] = await socketPair();
  const read = readerOf(far);
  expect(read()).toBe('');
  near.write('abcdef');
  await expect.poll(read).toBe('abcd');
  expect(read()).toBe('ef');
  near.end('ghijkl');
  await expect.poll(read).toBe('ghij');
  expect(String(await buffer(far))).toBe('kl');
});

test("nothing is read from a destroyed socket's number", async () => {
  const [oldNear, old] = await socketPair();
  const read = readerOf(old);
  await once(old.destroy(), 'close');
  await once(oldNear.destroy(), 'close');
  const pairs = [await socketPair(), await socketPair()];
  for (const socket of pairs.flat()) await new Promise((resolve) => socket.pause().end('mine', resolve));
  expect(read()).toBe('');
  expect(String(await Promise.all(pairs.flat().map(buffer)))).toBe('mine,mine,mine,mine');
});
