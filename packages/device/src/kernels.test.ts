import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ARRAY_CLASSES, bytesIn, DTYPES, elementBytesOf, OPS, range } from '@hccl/base';
import { decode, encode } from './codec.js';
import { loadKernels, Reducer, scaleForMeanOf } from './kernels.js';
import { HEAP_START } from './memory.js';

const memory = new WebAssembly.Memory({ initial: 64, maximum: 64, shared: true });
const kernels = loadKernels(memory);
const heap = new Uint8Array(memory.buffer);

/** The scalar reference: integers as bigints, floats as doubles, each rounded or wrapped by `encode`. */
function reference(dtype, op, a, b) {
  const fit = (value) =>
    decode(
      dtype,
      encode(dtype, [typeof value === 'bigint' && !dtype.endsWith('64') ? BigInt.asIntN(32, value) : value]),
    )[0];
  if (!dtype.includes('int')) return fit({ sum: a + b, prod: a * b, max: Math.max(a, b), min: Math.min(a, b) }[op]);
  const [x, y] = [BigInt(a), BigInt(b)];
  return fit(
    {
      avg: (x + y) / 2n,
      sum: x + y,
      prod: x * y,
      max: x > y ? x : y,
      min: x < y ? x : y,
      band: x & y,
      bor: x | y,
      bxor: x ^ y,
    }[op],
  );
}

const valuesOf = (dtype, bytes) => decode(dtype, new ARRAY_CLASSES[dtype](bytes.slice().buffer));

const opsOf = (dtype) => OPS.filter((op) => dtype.includes('int') || !op.startsWith('b'));

test.each(DTYPES.flatMap((dtype) => opsOf(dtype).map((op) => [dtype, op])))(
  '%s %s matches the scalar reference at any length and alignment',
  (dtype, op) => {
    const size = elementBytesOf(dtype);
    const special = dtype.includes('int')
      ? [0, -1, 1, 127, 128]
      : [NaN, Infinity, -Infinity, 0, -0, 65504, 2 ** -24, 1, 1 + 2 ** -10, 2 ** -11];
    const element = fc.oneof(
      fc.uint8Array({ minLength: size, maxLength: size }),
      fc.constantFrom(...special).map((value) => bytesIn(encode(dtype, [value]))),
    );
    const check = (pairs, skews, ranks) => {
      const [a, b] = [0, 1].map((side) => Uint8Array.from(pairs.flatMap((pair) => [...pair[side]])));
      const [left, right, out] = skews.map((skew, i) => HEAP_START + 4096 * i + skew);
      heap.fill(0xaa, out - 16, out + a.length + 16).set(a, left);
      heap.set(b, right);
      const reducer = new Reducer(kernels, dtype, op);
      const divides = op === 'avg' && !dtype.includes('int');
      if (op === 'avg' && !divides) reducer.fold(out, [left, right], a.length);
      else reducer.reduce(out, left, right, a.length);
      if (divides) reducer.divide(out, a.length, ranks);
      const [xs, ys] = [valuesOf(dtype, a), valuesOf(dtype, b)];
      expect(valuesOf(dtype, heap.subarray(out, out + a.length))).toEqual(
        xs.map((x, i) =>
          divides
            ? decode(dtype, encode(dtype, [reference(dtype, 'sum', x, ys[i]) / ranks]))[0]
            : reference(dtype, op, x, ys[i]),
        ),
      );
      expect([heap[out - 1], heap[out + a.length]]).toEqual([0xaa, 0xaa]);
    };
    const skews = fc.array(fc.nat(15), { minLength: 3, maxLength: 3 });
    fc.assert(
      fc.property(
        fc.array(fc.tuple(element, element), { maxLength: 90, size: 'max' }),
        skews,
        fc.integer({ min: 2, max: 300 }),
        check,
      ),
      { seed: 4, numRuns: 40 },
    );
  },
);

test('the largest fp16, scaled and summed one term after another, has a finite mean for any number of ranks', () => {
  const reducer = new Reducer(kernels, 'fp16', 'avg');
  const [term, total] = [HEAP_START, HEAP_START + 64];
  for (let ranks = 2; ranks <= 300; ranks++) {
    heap.set(bytesIn(encode('fp16', [65504])), term);
    reducer.divide(term, 2, scaleForMeanOf(ranks));
    kernels.copy(total, term, 2);
    for (let rank = 1; rank < ranks; rank++) reducer.reduce(total, total, term, 2);
    reducer.divide(total, 2, ranks / scaleForMeanOf(ranks));
    expect(valuesOf('fp16', heap.subarray(total, total + 2))[0]).toBeLessThanOrEqual(65504);
  }
});

const AREA_BYTES = 2 ** 17 + 64;
const areaAt = (index) => HEAP_START + index * AREA_BYTES;

/** Lays the arrays in areas of their own, and gives the first place where `run` leaves other bytes than `expected`. */
function firstWrongByte(arrays, expected, run) {
  const sources = range(arrays.length).map((i) => areaAt(i + 1));
  arrays.forEach((array, i) => heap.set(bytesIn(array), sources[i]));
  heap[areaAt(0) + expected.byteLength] = 0xaa;
  run(areaAt(0), sources, expected.byteLength);
  expect(heap[areaAt(0) + expected.byteLength]).toBe(0xaa);
  return bytesIn(expected).findIndex((byte, i) => heap[areaAt(0) + i] !== byte);
}

test.each(['fp16', 'bf16'])('every %s is combined with near, opposite and far ones, to the right bits', (dtype) => {
  const ops = { sum: (a, b) => a + b, prod: (a, b) => a * b, max: Math.max, min: Math.min };
  const left = Uint16Array.from(range(65536));
  const xs = decode(dtype, left);
  for (const partner of [
    (bits) => bits + 1,
    (bits) => bits ^ 0x8000,
    (bits) => bits + 0x6c03,
    (bits) => bits * 40503,
  ]) {
    const right = left.map(partner);
    const ys = decode(dtype, right);
    for (const [op, combine] of Object.entries(ops)) {
      const reducer = new Reducer(kernels, dtype, op);
      const expected = encode(
        dtype,
        xs.map((x, i) => combine(x, ys[i])),
      );
      const reduce = (out, [a, b], bytes) => reducer.reduce(out, a, b, bytes);
      expect(firstWrongByte([left, right], expected, reduce), op).toBe(-1);
    }
  }
});

test.each(['fp16', 'bf16'])('a mean of %s is taken in fp32, and rounded once', (dtype) => {
  const terms = range(3).map((term) => Uint16Array.from(range(4099), (i) => i * 16 + term * (i % 700)));
  const [xs, ys, zs] = terms.map((term) => decode(dtype, term).map((value) => value / 4));
  const expected = encode(
    dtype,
    xs.map((x, i) => Math.fround(Math.fround(Math.fround(x + ys[i]) + zs[i]) / 0.75)),
  );
  const reducer = new Reducer(kernels, dtype, 'avg');
  expect(firstWrongByte(terms, expected, (...args) => reducer.fold(...args))).toBe(-1);
});

test.each(DTYPES.filter((dtype) => dtype.includes('int')))('a mean of %s is exact for any number of ranks', (dtype) => {
  const bits = BigInt(8 * elementBytesOf(dtype));
  const lowest = dtype.startsWith('u') ? 0n : -(1n << (bits - 1n));
  const highest = lowest + (1n << bits) - 1n;
  const reducer = new Reducer(kernels, dtype, 'avg');
  for (const [ranks, count] of [
    [3, 4099],
    [7, 51],
    [65535, 13],
    [65536, 13],
  ]) {
    // One rank's term differs from the others', so that totals fall just beside multiples of their number.
    const edges = [lowest, highest, 0n, lowest + 1n, highest - 1n, highest / 3n];
    const most = range(count).map((i) => (i % 7 < 6 ? edges[i % 7] : (BigInt(i) * 0x9e3779b97f4a7c15n) % highest));
    const last = most.map((value, i) =>
      i % 3 === 0 ? edges[i % 5] : value + (value === highest || (i % 2 && value > lowest) ? -1n : 1n),
    );
    const expected = encode(
      dtype,
      most.map((value, i) => (value * BigInt(ranks - 1) + last[i]) / BigInt(ranks)),
    );
    const fold = (out, [a, b], bytes) => reducer.fold(out, [...new Array(ranks - 1).fill(a), b], bytes);
    expect(firstWrongByte([encode(dtype, most), encode(dtype, last)], expected, fold), `${ranks} ranks`).toBe(-1);
  }
});
