import { receiveMessageOnPort } from 'node:worker_threads';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '@hccl/base';
import { COMMAND_CODEC, NOTICE_CODEC } from './protocol/ring-codecs.js';
import { createMailbox, SharedMailReader, SharedMailWriter } from './shared-mailbox.js';

function mailbox(codec = NOTICE_CODEC) {
  const ends = createMailbox();
  onTestFinished(() => [ends.writer.port, ends.writer.bell].forEach((port) => port.close()));
  const reader = new SharedMailReader(ends.reader, codec);
  return {
    writer: new SharedMailWriter(ends.writer, codec),
    reader,
    hasRung: () => receiveMessageOnPort(ends.reader.bell) !== undefined,
    readAll() {
      const messages = [];
      reader.drain((message) => messages.push(message));
      return messages;
    },
  };
}

test('messages keep their order, whether they go by the ring or by the port, and when the ring overflows', () => {
  const { writer, readAll } = mailbox();
  const messageOf = (id) => (id % 100 === 0 ? { type: 'failed', id, why: 'text' } : { type: 'done', id, time: id / 3 });
  for (const count of [250, 35_000, 250]) {
    const messages = range(count).map(messageOf);
    for (const message of messages) writer.post(message);
    expect(readAll()).toEqual(messages);
  }
});

test('every field crosses the ring whole, at the top of its range', () => {
  const [id, after, send, recv] = [2 ** 53 - 1, 2 ** 40, 2 ** 32 - 64, 2 ** 31];
  const commands = [
    { type: 'call', id, after, send, recv, spec: 2 ** 33, timeoutMs: Infinity, flags: 31, tag: 2 ** 31 - 1 },
    { type: 'staged', id, send, recv },
    ...['mark', 'sync', 'blockingSync'].map((type) => ({ type, id, after })),
  ];
  const notices = [
    { type: 'done', id, time: 0.25 },
    { type: 'stage', id, round: -1 },
    { type: 'matched', id, peer: 4095 },
  ];
  for (const [codec, messages] of [
    [COMMAND_CODEC, commands],
    [NOTICE_CODEC, notices],
  ]) {
    const { writer, readAll } = mailbox(codec);
    for (const message of messages) writer.post(message);
    expect(readAll()).toEqual(messages);
  }
});

test('the bell rings once for a reader that sleeps, and never for one that polls', () => {
  const { writer, reader, hasRung } = mailbox();
  writer.wake();
  writer.wake();
  expect([hasRung(), hasRung()]).toEqual([true, false]);
  reader.sleep();
  reader.stayAwake();
  writer.wake();
  expect(hasRung()).toBe(false);
});

test('a reader may not sleep over a message that came while it was awake', () => {
  const { writer, reader, readAll } = mailbox();
  reader.stayAwake();
  writer.post({ type: 'done', id: 1, time: 2 });
  expect(reader.sleep()).toBe(false);
  readAll();
  expect(reader.sleep()).toBe(true);
});
