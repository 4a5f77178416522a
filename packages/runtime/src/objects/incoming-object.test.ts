import { expect, test } from 'vitest';
import { IncomingObject } from './incoming-object.js';
import { serialiseApart } from './serialise.js';

const value = { a: new Int16Array(1500).map((_, i) => i), b: Uint8Array.of(7), c: new Float64Array(300).fill(0.1) };
const { head, views, length } = serialiseApart('value', value);
const bytes = Buffer.concat([head, ...views, Buffer.alloc(1)]);

function read({ step = length, claimed = length, headLength = head.length, delivered = claimed }) {
  const object = new IncomingObject(claimed, headLength);
  for (let at = 0; at < delivered; at += step) {
    const part = Uint8Array.from(bytes.subarray(at, Math.min(at + step, delivered)));
    object.take(part);
    part.fill(0xaa);
  }
  return object.result();
}

test.each([1, 7, head.length, head.length + 3000, length])('an object is read from parts of %i bytes', (step) =>
  expect(read({ step })).toEqual(value),
);

test.each([{ claimed: length - 1 }, { claimed: length + 1 }, { headLength: length + 1 }, { delivered: length - 1 }])(
  'an object whose lengths disagree gives no value: %o',
  (lengths) => expect(() => read(lengths)).toThrow('do not add up'),
);
