// Converts between doubles and the bits of 16-bit floats, for which Node 20 has no array.
import type { Half } from '@hccl/base';

// A double is read as two little-endian words. The upper begins with its sign and its exponent.
const DOUBLE_BIAS = 1023;
const DOUBLE_EXPONENTS = 2048;

class HalfFormat {
  private readonly bias: number;
  private readonly infinity: number;
  /** The first power of two that overflows. V8 would work a local one out anew for each element. */
  private readonly limit: number;
  /** By sign and exponent, what the last bit of the mantissa is worth. */
  private readonly units: Float64Array;
  private addends: Float64Array | undefined = undefined;

  constructor(private readonly mantissaBits: number) {
    const exponents = 1 << (15 - mantissaBits);
    this.bias = (exponents >> 1) - 1;
    this.infinity = (exponents - 1) << mantissaBits;
    this.limit = 2 ** (this.bias + 1);
    this.units = new Float64Array(2 * exponents).map(
      (_, i) => (i < exponents ? 1 : -1) * 2 ** (Math.max(i % exponents, 1) - this.bias - mantissaBits),
    );
  }

  /**
   * Rounds straight from the double, to nearest even. Going through fp32 would round twice. It overwrites `values`, of
   * which `words` is a view.
   */
  narrow(values: Float64Array, words: Int32Array, count: number, out: Uint16Array, at: number): void {
    const { mantissaBits, limit, infinity } = this;
    const addends = (this.addends ??= this.makeAddends());
    for (let i = 0; i < count; i++) {
      const value = values[i];
      if (Math.abs(value) < limit) {
        values[i] = value + addends[words[2 * i + 1] >>> 20];
        out[at + i] = words[2 * i];
      } else if (Number.isNaN(value)) out[at + i] = infinity | (1 << (mantissaBits - 1));
      else out[at + i] = value < 0 ? 0x8000 | infinity : infinity;
    }
  }

  /**
   * By a double's sign and exponent, a number whose last bit is worth that of the result, and whose lowest bits are the
   * result's sign and exponent. Adding it has the hardware round, and a carry runs on into the exponent, as it should.
   */
  private makeAddends(): Float64Array {
    const { mantissaBits, bias, units } = this;
    const addends = new Float64Array(2 * DOUBLE_EXPONENTS);
    for (const isNegative of [0, 1]) {
      // Subnormals have the last bit of exponent 1. The leading one of any other number adds 1 to its exponent.
      for (let exponent = 1; exponent <= 2 * bias; exponent++) {
        const bits = (isNegative << 15) | ((exponent - 1) << mantissaBits);
        const first = isNegative * DOUBLE_EXPONENTS;
        const place = first + DOUBLE_BIAS + exponent - bias;
        addends.fill((2 ** 52 + bits) * units[(bits >> mantissaBits) + 1], exponent === 1 ? first : place, place + 1);
      }
    }
    return addends;
  }

  widen(halves: Uint16Array, at: number, count: number, out: Float64Array): void {
    const { mantissaBits, infinity, units } = this;
    const leadingOne = 1 << mantissaBits;
    for (let i = 0; i < count; i++) {
      const bits = halves[at + i];
      const magnitude = bits & 0x7fff;
      const unit = units[bits >> mantissaBits];
      // A subnormal has no leading one, so it is the smaller.
      if (magnitude < infinity) out[i] = unit * Math.min(magnitude, leadingOne | (bits & (leadingOne - 1)));
      else out[i] = magnitude === infinity ? unit * Infinity : NaN;
    }
  }
}

export const HALF_FORMATS: Record<Half, HalfFormat> = { fp16: new HalfFormat(10), bf16: new HalfFormat(7) };
