// Converts between doubles and the bits of 16-bit floats, for which Node 20 has no array.
import type { Half } from '@hccl/base';

// A double is read as two little-endian words. The upper has its sign, its exponent and this many bits of its mantissa.
const UPPER_MANTISSA_BITS = 20;
const DOUBLE_BIAS = 1023;
const DOUBLE_INFINITY = 0x7ff00000;

class HalfFormat {
  private readonly bias: number;
  private readonly infinity: number;
  /** By sign and exponent, what the last bit of the mantissa is worth. */
  private readonly units: Float64Array;

  constructor(private readonly mantissaBits: number) {
    const exponents = 1 << (15 - mantissaBits);
    this.bias = (exponents >> 1) - 1;
    this.infinity = (exponents - 1) << mantissaBits;
    this.units = new Float64Array(2 * exponents).map(
      (_, i) => (i < exponents ? 1 : -1) * 2 ** (Math.max(i % exponents, 1) - this.bias - mantissaBits),
    );
  }

  /** Rounds straight from the double, to nearest even. Going through fp32 would round twice. `words` views `values`. */
  narrow(values: Float64Array, words: Int32Array, count: number, out: Uint16Array, at: number): void {
    const { mantissaBits, bias, infinity } = this;
    const dropped = UPPER_MANTISSA_BITS - mantissaBits;
    const rebias = (DOUBLE_BIAS - bias) << UPPER_MANTISSA_BITS;
    const minNormal = rebias + (1 << UPPER_MANTISSA_BITS);
    const addend = (1 << (dropped - 1)) - 1 - rebias;
    const subnormalsInOne = 1 / this.units[0];
    for (let i = 0; i < count; i++) {
      const lower = words[2 * i];
      const upper = words[2 * i + 1];
      const sign = (upper >> 16) & 0x8000;
      // Of the lower word, it matters only whether any bit is set.
      const magnitude = (upper & 0x7fffffff) | ((lower | (0 - lower)) >>> 31);
      // Adding 2^52 makes the hardware round to a whole number.
      if (magnitude < minNormal) out[at + i] = sign | (Math.abs(values[i]) * subnormalsInOne + 2 ** 52 - 2 ** 52);
      else if (magnitude > DOUBLE_INFINITY) out[at + i] = infinity | (1 << (mantissaBits - 1));
      else {
        // A carry runs on into the exponent, as it should.
        const rounded = (magnitude + addend + ((magnitude >> dropped) & 1)) >> dropped;
        out[at + i] = sign | (rounded < infinity ? rounded : infinity);
      }
    }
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
