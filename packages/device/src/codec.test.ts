import { expect, test } from 'vitest';
import { ARRAY_CLASSES, DTYPES, isHalf, range } from '@hccl/base';
import { decode, encode } from './codec.js';

test('16-bit floats have their known bits, and every pattern survives a round trip', () => {
  expect([
    ...encode('fp16', [
      1,
      -2,
      65504,
      65520,
      2 ** -24,
      2 ** -25,
      1 + 2 ** -11,
      1 + 3 * 2 ** -11,
      1 + 2 ** -11 + 2 ** -40,
    ]),
  ]).toEqual([0x3c00, 0xc000, 0x7bff, 0x7c00, 1, 0, 0x3c00, 0x3c02, 0x3c01]);
  expect([...encode('bf16', [1, -2, 3.140625, 1e39])]).toEqual([0x3f80, 0xc000, 0x4049, 0x7f80]);
  const all = Uint16Array.from({ length: 65536 }, (_, bits) => bits);
  for (const dtype of ['fp16', 'bf16']) {
    const values = decode(dtype, all);
    expect(encode(dtype, values).every((bits, i) => bits === i || Number.isNaN(values[i]))).toBe(true);
  }
});

/** The first index at which two lists differ, with both items, which is far quicker than `toEqual`. */
function firstDifference(got, expected) {
  const at = expected.findIndex((value, i) => !Object.is(got[i], value));
  return at < 0 && got.length === expected.length ? undefined : { at, got: got[at], expected: expected[at] };
}

test.each([
  ['fp16', 2 ** -24, 1024, 0x7c00, 0x7e00],
  ['bf16', 2 ** -133, 128, 0x7f80, 0x7fc0],
])('every %s has its value, and so has each side of every tie', (dtype, smallest, perOctave, infinity, nan) => {
  // The values lie at even steps, which double with each octave after the second.
  const values = [0];
  for (let bits = 0, step = smallest; bits < infinity; bits++) {
    if (bits > perOctave && bits % perOctave === 0) step *= 2;
    values.push(values[bits] + step);
  }
  const positive = range(0x8000).map((bits) => (bits < infinity ? values[bits] : bits === infinity ? Infinity : NaN));
  const all = Uint16Array.from(range(0x10000));
  expect(firstDifference(decode(dtype, all), [...positive, ...positive.map((value) => -value)])).toBeUndefined();

  const ties = Float64Array.from(range(infinity), (bits) => (values[bits] + values[bits + 1]) / 2);
  for (const steps of [0n, 1n, -1n, 1n << 31n, 1n << 32n, -1n << 32n]) {
    const near = new Float64Array(new BigInt64Array(ties.buffer).map((bits) => bits + steps).buffer);
    const expected = range(infinity).map((bits) => bits + (steps === 0n ? bits % 2 : Number(steps > 0n)));
    expect(firstDifference(encode(dtype, near), expected)).toBeUndefined();
    const negative = encode(dtype, [...near.map((value) => -value)]);
    expect(
      firstDifference(
        negative,
        expected.map((bits) => bits + 0x8000),
      ),
    ).toBeUndefined();
  }
  const oddNaNs = new Float64Array(BigUint64Array.of(0x7ff0000000000001n, 0xfff8000000000000n).buffer);
  expect([...encode(dtype, oddNaNs)]).toEqual([nan, nan]);
  expect([...encode(dtype, [-0, Number.MIN_VALUE, Number.MAX_VALUE, -Infinity])]).toEqual([
    0x8000,
    0,
    infinity,
    0x8000 + infinity,
  ]);
});

test.each(DTYPES.filter((dtype) => !isHalf(dtype)))(
  '%s is made of any kind of list as an assignment makes it',
  (dtype) => {
    const edges = [
      NaN,
      -Infinity,
      -0,
      -0.5,
      -1.5,
      255.9,
      2 ** 31,
      -(2 ** 32),
      0.5 - 2 ** 32,
      2 ** 63,
      -1e19,
      1e30,
      1e300,
    ];
    const numbers = range(2100).map((i) => (i % 3 ? (i - 1000) * 1.37 ** (i % 150) : edges[i % edges.length]));
    const whole = (value) =>
      typeof value === 'bigint' ? value : BigInt(Number.isFinite(value) ? Math.trunc(value) : 0);
    const classes = [Float64Array, Float32Array, Int32Array, Uint32Array, Int16Array, Uint8ClampedArray];
    const bigints = numbers.map(whole);
    const lists = [
      numbers,
      bigints,
      [...numbers, 2n ** 60n + 1n, -7.5],
      BigInt64Array.from(bigints),
      BigUint64Array.from(bigints),
    ];
    for (const list of [...lists, ...classes.map((Class) => new Class(numbers).subarray(1)), [], [3.5]]) {
      const narrow = (value) => Number(typeof value === 'bigint' && dtype.includes('int') ? value % 2n ** 32n : value);
      const expected = [...ARRAY_CLASSES[dtype].from([...list], dtype.endsWith('int64') ? whole : narrow)];
      const array = encode(dtype, list);
      expect(firstDifference(array, expected)).toBeUndefined();
      expect(firstDifference(decode(dtype, array), expected)).toBeUndefined();
    }
  },
);

test.each(['fp16', 'int32', 'int64'])('an item that is no number is named, for %s', (dtype) => {
  for (const bad of ['1', null, undefined, true])
    expect(() => encode(dtype, [...range(3000), 1n, bad])).toThrow(/item 3001 is .*, not a number/);
  expect(() => encode(dtype, new Array(2))).toThrow('item 0 is undefined');
});

test('a bigint that no double holds still wraps exactly, and rounds once', () => {
  expect([...encode('int32', [2n ** 60n + 1n, -(2n ** 60n) - 3n])]).toEqual([1, -3]);
  expect([...encode('uint8', BigUint64Array.of(2n ** 64n - 1n))]).toEqual([255]);
  // Near 2^60, fp32 has steps of 2^37, and bf16 of 2^53. Each value is just past the tie.
  const past = 2n ** 60n + 2n ** 36n + 1n;
  expect([...encode('fp32', [past, -past, past - 1n])]).toEqual([2 ** 60 + 2 ** 37, -(2 ** 60 + 2 ** 37), 2 ** 60]);
  expect(decode('bf16', encode('bf16', [2n ** 60n + 2n ** 52n + 1n]))).toEqual([2 ** 60 + 2 ** 53]);
});
