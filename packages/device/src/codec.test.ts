import { expect, test } from 'vitest';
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
