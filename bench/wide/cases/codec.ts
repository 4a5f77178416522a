// `encode` and `decode`, and plain loops that fill the same kind of result without converting anything.
import type { DType } from 'hccl-node';
import { copyOf, countWrong, fillPattern } from '../../drivers/pattern.js';
import { entryPoint } from '../../package-under-test.js';
import type { Case } from '../../drivers/obey.js';
import type { Makers } from './maker.js';

const { decode, encode } = await entryPoint('index');

/** The bytes are those of the numbers as fp32. The pattern is exact in both kinds of 16-bit float. */
const numbersOf = (bytes: number): Float32Array => fillPattern(new Float32Array(bytes / 4), 0);

function fromHalf(bits: number, dtype: string): number {
  const [mantissaBits, bias] = dtype === 'fp16' ? [10, 15] : [7, 127];
  return bits && (1 + (bits % 2 ** mantissaBits) / 2 ** mantissaBits) * 2 ** ((bits >> mantissaBits) - bias);
}

const converting = <T extends ArrayLike<number>>(
  bytes: number,
  call: () => T,
  read = (result: T): ArrayLike<number> => result,
): Case => ({
  call,
  check: async () => countWrong(read(call()), [copyOf(0, bytes / 4)]),
});

function fillHalves(numbers: Float32Array): Uint16Array {
  const result = new Uint16Array(numbers.length);
  for (let i = 0; i < numbers.length; i++) result[i] = numbers[i];
  return result;
}

function fillList(numbers: Float32Array): number[] {
  // As in `decode`, this saves V8 from making the list again for doubles.
  const result = [0.5];
  result.length = numbers.length;
  for (let i = 0; i < numbers.length; i++) result[i] = numbers[i];
  return result;
}

export const CODEC: Makers = {
  encode(_, bytes, dtype) {
    const numbers = numbersOf(bytes);
    const values = Float32Array.from({ length: 2 ** 15 }, (_, bits) => fromHalf(bits, dtype));
    return converting(
      bytes,
      () => encode(dtype as 'fp16', numbers),
      (halves) => new Float32Array(halves).map((bits) => values[bits]),
    );
  },
  decode(_, bytes, dtype) {
    const halves = encode(dtype as DType, numbersOf(bytes));
    return converting(bytes, () => decode(dtype as 'fp16', halves));
  },
  encodeLoop(_, bytes) {
    const numbers = numbersOf(bytes);
    return converting(bytes, () => fillHalves(numbers));
  },
  decodeLoop(_, bytes) {
    const numbers = numbersOf(bytes);
    return converting(bytes, () => fillList(numbers));
  },
};
