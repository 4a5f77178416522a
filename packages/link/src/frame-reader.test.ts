import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Sender } from 'ws';
import { FrameReader, NO_ADDRESS } from './frame-reader.js';
import { emptyHeader, HEADER_BYTES, ProtocolError, writeHeader } from './frame.js';

const INBOX = { address: 1024, bytes: 128 * 1024 };
const POSTED = 256 * 1024;
const UNTOUCHED = 0xee;

function frameFromWs(ordinal, payload) {
  const message = Buffer.concat([Buffer.alloc(HEADER_BYTES), payload]);
  writeHeader(new DataView(message.buffer, message.byteOffset), 0, { ...emptyHeader(), ordinal });
  return Buffer.concat(Sender.frame(message, { fin: true, opcode: 2, mask: false, readOnly: true, rsv1: false }));
}

/** Feeds a stream in reads of the given sizes. Only chunks of at most `limit` bytes are given a place to land. */
function read(stream, reads, limit) {
  const memory = Buffer.from(new SharedArrayBuffer(POSTED + 256 * 1024)).fill(UNTOUCHED);
  const chunks = [];
  const onHeader = ({ ordinal }, bytes) =>
    bytes > limit
      ? undefined
      : {
          address: ordinal % 2 ? NO_ADDRESS : POSTED,
          write(from, offset, length) {
            if (ordinal % 2 && offset + length < bytes) expect(length % 8).toBe(0);
            memory.copy(memory, POSTED + offset, from, from + length);
          },
          end: () => chunks.push(Buffer.from(memory.subarray(POSTED, POSTED + bytes))),
        };
  const reader = new FrameReader(
    { buffer: memory.buffer, inbox: INBOX },
    { onResponse: () => reader.startChunks(), onMessage() {}, onHeader },
  );
  let error;
  try {
    for (let at = 0, i = 0; at < stream.length; i++) {
      const buffer = reader.nextBuffer();
      const bytes = Math.min(buffer.length, reads[i % reads.length], stream.length - at);
      buffer.set(stream.subarray(at, (at += bytes)));
      const [within, current, ended] = [reader.isWithinChunk(bytes), reader.sink, chunks.length];
      reader.consume(bytes);
      if (current) expect(within).toBe(chunks.length === ended);
    }
  } catch (caught) {
    error = caught;
  }
  const guards = [
    memory.subarray(0, INBOX.address),
    memory.subarray(INBOX.address + INBOX.bytes, POSTED),
    memory.subarray(POSTED + limit),
  ];
  return { chunks, error, strayed: guards.some((guard) => !guard.equals(Buffer.alloc(guard.length, UNTOUCHED))) };
}

const lengths = fc.array(fc.oneof(fc.nat(200), fc.constantFrom(85, 86, 65495, 65496), fc.nat(150_000)), {
  maxLength: 5,
});
const reads = fc
  .array(fc.oneof(fc.integer({ min: 1, max: 60 }), fc.integer({ min: 1, max: 200_000 })), { minLength: 1 })
  .map((list) => [...list, 3001]);
const payloads = (list) => list.map((length, i) => Buffer.alloc(length, `payload ${i} of ${length} bytes`));
const streamOf = (list) =>
  Buffer.concat([
    Buffer.from('HTTP/1.1 101 OK\r\n\r\n'),
    ...payloads(list).flatMap((payload, i) => [frameFromWs(i, payload), Buffer.of(0x8a, 1, 7)]),
  ]);

test('frames written by ws come out whole, however the reads fall', () => {
  const check = (list, sizes) => {
    const { chunks, error, strayed } = read(streamOf(list), sizes, 150_000);
    expect([error, strayed]).toEqual([undefined, false]);
    expect(chunks.map((chunk, i) => chunk.equals(payloads(list)[i]))).toEqual(list.map(() => true));
  };
  fc.assert(fc.property(lengths, reads, check), { seed: 6, numRuns: 150 });
});

test('damaged frames give a protocol error or nothing, and never a stray write', () => {
  let refused = 0;
  const check = (list, sizes, edits) => {
    const stream = streamOf([50, ...list]);
    for (const [at, byte] of edits) stream[at % stream.length] = byte;
    const { error, strayed } = read(stream, sizes, 70_000);
    expect(strayed).toBe(false);
    if (error) expect(error).toBeInstanceOf(ProtocolError);
    if (error) refused++;
  };
  const edits = fc.array(fc.tuple(fc.oneof(fc.constantFrom(19, 20, 114, 115, 116), fc.nat(300)), fc.nat(255)), {
    minLength: 1,
  });
  fc.assert(fc.property(lengths, reads, edits, check), { seed: 7, numRuns: 600 });
  expect(refused).toBeGreaterThan(100);
});
