import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { HcclError } from '@hccl/base';
import { deserialise, serialise } from './serialise.js';

const copyOf = (value) => deserialise(serialise('value', value));

test('URLs arrive whole wherever they lie, and stay one object', () => {
  const url = new URL('file:///data/shard-3?epoch=1');
  const copy = copyOf({
    url,
    list: [url],
    map: new Map([[url, url]]),
    set: new Set([1, url, 2]),
    query: url.searchParams,
  });
  expect(copy.url).toBeInstanceOf(URL);
  expect(copy.url.href).toBe(url.href);
  for (const other of [copy.list[0], ...[...copy.map][0], [...copy.set][1]]) expect(other).toBe(copy.url);
  expect(copy.query.get('epoch')).toBe('1');
  expect(copyOf(url).href).toBe(url.href);
});

test('errors keep their class, their fields and their causes', () => {
  class LoadError extends RangeError {
    get name() {
      return 'LoadError';
    }
  }
  const inner = Object.assign(new LoadError('no file'), { code: 'ENOENT', where: new URL('file:///x') });
  const errors = [
    inner,
    new HcclError('HCCL_E_REMOTE', 'gone', { ranks: [2], fatal: true }),
    new AggregateError([inner], 'all', { cause: inner }),
    new DOMException('stop', 'AbortError'),
  ];
  const copies = copyOf(errors);
  [RangeError, HcclError, AggregateError, DOMException].forEach((Class, i) => {
    const summary = ({ name, message, code, stack, ...own }) => ({ name, message, code, stack, own });
    expect(copies[i]).toBeInstanceOf(Class);
    expect(summary(copies[i])).toEqual(summary(errors[i]));
  });
  expect(copies[2].errors[0]).toBe(copies[0]);
  expect(copies[2].cause).toBe(copies[0]);
});

test('an error goes without the fields that cannot travel', () => {
  const error = Object.assign(new Error('x'), { code: 7, retry() {}, request: { headers: new Headers() } });
  expect({ ...copyOf(error) }).toEqual({ code: 7 });
});

test("an error's cause may lead back to it, though not by causes alone", () => {
  const error = new Error('round');
  error.cause = { error };
  const copy = copyOf(error);
  expect(copy.cause.error).toBe(copy);
  error.cause = error;
  expect(() => copyOf(error)).toThrow('causes go round in a circle');
});

test('other instances arrive as plain objects, and those of another realm as they are', () => {
  class Point {
    x = 1;
  }
  expect(copyOf([new Point(), runInNewContext('({ a: {}, b: [] })'), Object.create(null)])).toEqual([
    { x: 1 },
    { a: {}, b: [] },
    {},
  ]);
  expect(copyOf(runInNewContext('Object.assign(new TypeError("far"), { code: 7 })'))).toMatchObject({
    name: 'TypeError',
    code: 7,
  });
});

class Account {
  #balance = 7;
  get balance() {
    return this.#balance;
  }
}

test.each([
  [
    { a: [0, { 'the key': new Account() }] },
    'value.a[1]["the key"] is an instance of Account, which would arrive empty',
  ],
  [new Map([['h', new Headers({ a: '1' })]]), 'value.values()[0] is an instance of'],
  [[Object.create({ rate: 0.1 })], 'value[0] is an instance of'],
  [{ [Symbol('k')]: 1 }, 'value is an object with only symbols for keys'],
  [new Set([Promise.resolve()]), 'value.values()[0] is an instance of Promise'],
])('what would be lost is refused with its path: %#', (value, message) => expect(() => copyOf(value)).toThrow(message));

test('each view has a buffer of its own, with none of its neighbours in it', () => {
  const { buffer } = Uint8Array.from({ length: 64 }, (_, i) => i);
  const views = [
    Buffer.from(buffer, 1, 3),
    new DataView(buffer, 5, 2),
    new Float64Array(buffer, 8, 2),
    new Uint8ClampedArray(buffer, 3, 0),
  ];
  copyOf(views).forEach((copy, i) => {
    expect(copy.constructor).toBe(views[i].constructor);
    expect(copy.buffer).toEqual(buffer.slice(views[i].byteOffset, views[i].byteOffset + views[i].byteLength));
  });
});
