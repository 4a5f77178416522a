// Inputs whose results are exact in every type and every order of reduction, so the check needs no tolerance.
import { bytesIn, type DType, range, type ReduceOp, type TypedArray } from '@hccl/base';
import { copyBytes, decode, encode } from '@hccl/device';
import { COMBINE } from './combine.js';

/** Values repeat after this many elements. It is prime, so data that lands in the wrong chunk or slice still shows. */
const PERIOD = 2039;

const SEVEN_BITS = 0x7f;

/** Output is overwritten with this before a call, so that a result left by an earlier call cannot pass. */
export const SPOILT = Uint8Array.of(0xff);

/** A hash of 16 bits. */
function noise(rank: number, block: number, i: number): number {
  const mixed = Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(rank + 1, 0x85ebca6b) ^ Math.imul(block + 1, 0xc2b2ae35);
  return Math.imul(mixed ^ (mixed >>> 15), 0x2c1b3c6d) >>> 16;
}

export class TestData {
  /** With no op, data is only moved. */
  constructor(
    private readonly dtype: DType,
    private readonly op: ReduceOp | undefined,
    private readonly size: number,
  ) {}

  input(rank: number, block: number): Uint8Array {
    return this.period((i) => this.value(rank, block, i));
  }

  expected(block: number): Uint8Array {
    const { op, size } = this;
    return this.period((i) => {
      if (!op) return this.value(0, block, i);
      const total = range(size)
        .map((rank) => this.value(rank, block, i))
        .reduce(COMBINE[op]);
      return op === 'avg' ? total / size : total;
    });
  }

  /** Only a few ranks take part in each element, so that a sum fits even an int8, and no result is all ones. */
  private value(rank: number, block: number, i: number): number {
    const takesPart = (most: number): boolean => (rank + i) % Math.ceil(this.size / most) === 0;
    if (this.op === 'prod') return takesPart(6) ? 1 + (noise(rank, block, i) & 1) : 1;
    if (this.op === 'band') return takesPart(3) ? SEVEN_BITS ^ (1 << (noise(rank, block, i) % 7)) : SEVEN_BITS;
    if (this.op === 'bor') return takesPart(3) ? 1 << (noise(rank, block, i) % 7) : 0;
    if (this.op === 'sum' || this.op === 'avg') return takesPart(16) ? 1 + (noise(rank, block, i) % 7) : 0;
    return 1 + (noise(this.op ? rank : 0, block, i) % 100);
  }

  private period(valueAt: (i: number) => number): Uint8Array {
    return bytesIn(encode(this.dtype, range(PERIOD).map(valueAt)));
  }
}

export function fillWith(array: TypedArray, period: Uint8Array): void {
  const bytes = bytesIn(array);
  if (bytes.length <= period.length) copyBytes(bytes, period.subarray(0, bytes.length));
  else Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).fill(period);
}

export interface Difference {
  wrong: number;
  first?: string;
}

/** Counts the elements that differ, bit for bit. */
export function compareWith(array: TypedArray, period: Uint8Array, dtype: DType): Difference {
  const bytes = bytesIn(array);
  const size = array.BYTES_PER_ELEMENT;
  const difference: Difference = { wrong: 0 };
  const differs = (at: number, length: number): boolean =>
    Buffer.compare(
      bytes.subarray(at, at + length),
      period.subarray(at % period.length, (at % period.length) + length),
    ) !== 0;
  for (let start = 0; start < bytes.length; start += period.length) {
    const length = Math.min(period.length, bytes.length - start);
    if (!differs(start, length)) continue;
    for (let at = start; at < start + length; at += size) {
      if (!differs(at, size)) continue;
      difference.wrong++;
      difference.first ??= `element ${at / size} is ${decode(dtype, array.subarray(at / size, at / size + 1))[0]}`;
    }
  }
  return difference;
}
