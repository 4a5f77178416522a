import fc from 'fast-check';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { pack, unpack } from '@hccl/link';
import { joinSchema } from '../rendezvous/messages.js';
import { controlMessageSchema } from './messages.js';

test('damaged control messages are dropped or are valid', () => {
  const fault = {
    code: 'HCCL_E_REMOTE',
    diagnostic: null,
    message: 'x',
    ranks: [1],
    comm: null,
    within: [2],
    excludes: [],
    gone: 'dead',
  };
  const message = { type: 'news', id: '1', origin: 1, news: { type: 'fault', fault } };
  expect(unpack(controlMessageSchema, pack(message))).toEqual(message);
  const check = (edits) => {
    const bytes = Buffer.from(pack(message));
    for (const [at, byte] of edits) bytes[at % bytes.length] = byte;
    const result = unpack(controlMessageSchema, bytes);
    if (result !== undefined) expect(result.news.fault.ranks.every(Number.isInteger)).toBe(true);
  };
  fc.assert(fc.property(fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 }), check), {
    seed: 8,
    numRuns: 5000,
  });
  expect(unpack(controlMessageSchema, Buffer.alloc(200_000, 0x91))).toBeUndefined();
  expect(unpack(controlMessageSchema, Buffer.of(0xdd, 0xff, 0xff, 0xff, 0xff))).toBeUndefined();
});

test('a rank of 0.1.5 can register, and so be told that its wire version differs', () => {
  const member = { host: '127.0.0.1', port: 60000, hostname: 'a' };
  const message = { type: 'register', member, size: 2, facts: { 'wire version': '4' }, growth: null };
  expect(v.parse(joinSchema, message)).toMatchObject(message);
});
