import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ARRAY_CLASSES, bytesIn, DTYPES, elementBytesOf, OPS } from '@hccl/base';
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
