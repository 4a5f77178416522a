// AssemblyScript, compiled to WebAssembly SIMD at build time. Addresses need no alignment, and lengths are in bytes.
// `op` is 0 for sum, 1 for prod, 2 for max, 3 for min, and 5, 6 and 7 for the bitwise and, or and xor.

// The last few bytes of a buffer go through these three vectors, so that no kernel needs a scalar twin.
const TAIL_A: usize = 16;
const TAIL_B: usize = 32;
const TAIL_OUT: usize = 48;

// V8 builds a constant vector anew at each use, in three slow instructions. So these lie in memory, and take one load.
const ONE = memory.data<u32>([1]);
const MAX_INT16 = memory.data<u32>([0x7fff]);
const UPPER_HALF = memory.data<u32>([0xffff0000]);
const FP32_INFINITY = memory.data<u32>([0x7f800000]);
const FP32_MAGNITUDE = memory.data<u32>([0x7fffffff]);
const BF16_ROUNDING = memory.data<u32>([0x7fff]);
const FP16_ROUNDING = memory.data<u32>([0xfff]);
/** The bits of an fp32 that hold the sign and the magnitude of a shrunk fp16. */
const SHRUNK_BITS = memory.data<u32>([0x8fffe000]);
const SHRUNK_MAX = memory.data<u32>([0x7bff << 13]);
const TWO_TO_112 = memory.data<u32>([0x77800000]);
const REBIAS_AND_ROUNDING = memory.data<i32>([0xfff - 0x38000000]);
const FP16_MIN_NORMAL = memory.data<u32>([0x38800000]);
const ONE_HALF = memory.data<f32>([0.5]);
// Adding 1.5 × 2^23 or 1.5 × 2^52 to a whole number leaves its bits at the bottom of the lane.
const FP32_SHIFTER = memory.data<f32>([12582912]);
const FP64_SHIFTER = memory.data<f64>([6755399441055744]);
/** Where the first byte of each of four lanes lies. */
const FIRST_BYTES = memory.data<u8>([0, 4, 8, 12]);
// These hold a 16-bit pattern twice.
const SIGNS = memory.data<u32>([0x80008000]);
const MAGNITUDES = memory.data<u32>([0x7fff7fff]);
const FP16_INFINITIES = memory.data<u32>([0x7c007c00]);
const FP16_NANS = memory.data<u32>([0x7e007e00]);
const BF16_INFINITIES = memory.data<u32>([0x7f807f80]);
const BF16_NANS = memory.data<u32>([0x7fc07fc0]);

// Stand-ins by which `combine` tells the two 16-bit floats from each other and from u16.
class Fp16 {}
class Bf16 {}

// `@inline` matters here, and only on a method is it also valid TypeScript, which the linter needs.
/** Eight 16-bit floats are worked on as two vectors of fp32: those in the even lanes, and those in the odd ones. */
class Halves {
  /** The fp16 in the upper half of each lane, as an fp32 that is 2^112 times smaller. That is exact if it is finite. */
  @inline static shrunk(bits: v128): v128 {
    return v128.and(i32x4.shr_s(bits, 3), v128.load32_splat(SHRUNK_BITS));
  }

  @inline static widenOdd<H>(bits: v128): v128 {
    if (idof<H>() === idof<Bf16>()) return v128.and(bits, v128.load32_splat(UPPER_HALF));
    const shrunk = Halves.shrunk(bits);
    const isSpecial = i32x4.gt_s(v128.and(shrunk, v128.load32_splat(FP32_MAGNITUDE)), v128.load32_splat(SHRUNK_MAX));
    const finite = f32x4.mul(shrunk, v128.load32_splat(TWO_TO_112));
    return v128.or(finite, v128.and(isSpecial, v128.load32_splat(FP32_INFINITY)));
  }

  @inline static widenEven<H>(bits: v128): v128 {
    return idof<H>() === idof<Bf16>() ? i32x4.shl(bits, 16) : Halves.widenOdd<H>(i32x4.shl(bits, 16));
  }

  /** Takes the lower half of each lane of `even`, and the upper half of each lane of `odd`. */
  @inline static blend(even: v128, odd: v128): v128 {
    return v128.shuffle<u16>(even, odd, 0, 9, 2, 11, 4, 13, 6, 15);
  }

  @inline static upperHalves(even: v128, odd: v128): v128 {
    return Halves.blend(i32x4.shr_u(even, 16), odd);
  }

  /** Rounds to nearest even at bit `last`, and leaves the bits below it as they fall. */
  @inline static round(value: v128, last: i32, addend: usize): v128 {
    const odd = v128.and(i32x4.shr_u(value, last), v128.load32_splat(ONE));
    return i32x4.add(i32x4.add(value, v128.load32_splat(addend)), odd);
  }

  /** The bits of an fp16's magnitude. They are above those of infinity if it overflows. */
  @inline static fp16Magnitude(value: v128): v128 {
    const magnitude = v128.and(value, v128.load32_splat(FP32_MAGNITUDE));
    // Adding 0.5 leaves a subnormal's rounded bits at the bottom of the mantissa.
    const half = v128.load32_splat(ONE_HALF);
    const subnormal = i32x4.sub(f32x4.add(magnitude, half), half);
    const normal = i32x4.shr_u(Halves.round(magnitude, 13, REBIAS_AND_ROUNDING), 13);
    const bits = v128.bitselect(subnormal, normal, i32x4.lt_s(magnitude, v128.load32_splat(FP16_MIN_NORMAL)));
    return i32x4.min_s(bits, v128.load32_splat(MAX_INT16));
  }

  @inline static signedFp16(magnitudes: v128, even: v128, odd: v128): v128 {
    const signs = v128.and(Halves.upperHalves(even, odd), v128.load32_splat(SIGNS));
    return v128.or(signs, i16x8.min_u(magnitudes, v128.load32_splat(FP16_INFINITIES)));
  }

  @inline static withNaNs<H>(bits: v128, isNaN: v128): v128 {
    return v128.bitselect(v128.load32_splat(idof<H>() === idof<Fp16>() ? FP16_NANS : BF16_NANS), bits, isNaN);
  }

  @inline static narrow<H>(even: v128, odd: v128): v128 {
    const bits =
      idof<H>() === idof<Fp16>()
        ? Halves.signedFp16(v128.or(Halves.fp16Magnitude(even), i32x4.shl(Halves.fp16Magnitude(odd), 16)), even, odd)
        : Halves.upperHalves(Halves.round(even, 16, BF16_ROUNDING), Halves.round(odd, 16, BF16_ROUNDING));
    return Halves.withNaNs<H>(bits, Halves.blend(f32x4.ne(even, even), f32x4.ne(odd, odd)));
  }

  @inline static largerMagnitude(a: v128, b: v128): v128 {
    const magnitudes = v128.load32_splat(MAGNITUDES);
    return i16x8.max_s(v128.and(a, magnitudes), v128.and(b, magnitudes));
  }

  /** Shrunk, the subnormals of fp16 are those of fp32, so all sums round at the same bit. */
  @inline static sumOfFiniteFp16(a: v128, b: v128): v128 {
    const even = f32x4.add(Halves.shrunk(i32x4.shl(a, 16)), Halves.shrunk(i32x4.shl(b, 16)));
    const odd = f32x4.add(Halves.shrunk(a), Halves.shrunk(b));
    const magnitudes = Halves.blend(
      i32x4.shr_u(Halves.round(even, 13, FP16_ROUNDING), 13),
      i32x4.shl(Halves.round(odd, 13, FP16_ROUNDING), 3),
    );
    return Halves.signedFp16(magnitudes, even, odd);
  }

  /** Floats are in the order of their bits as signed integers, but the other way round if both are negative. */
  @inline static extreme<H>(op: i32, a: v128, b: v128): v128 {
    const isLess = v128.xor(i16x8.gt_s(b, a), i16x8.shr_s(v128.and(a, b), 15));
    const infinities = v128.load32_splat(idof<H>() === idof<Fp16>() ? FP16_INFINITIES : BF16_INFINITIES);
    const bits = op === 2 ? v128.bitselect(b, a, isLess) : v128.bitselect(a, b, isLess);
    return Halves.withNaNs<H>(bits, i16x8.gt_s(Halves.largerMagnitude(a, b), infinities));
  }

  @inline static combine<H>(op: i32, a: v128, b: v128): v128 {
    if (op >= 2) return Halves.extreme<H>(op, a, b);
    if (op === 0 && idof<H>() === idof<Fp16>()) {
      const isFinite = i16x8.gt_s(v128.load32_splat(FP16_INFINITIES), Halves.largerMagnitude(a, b));
      if (i8x16.bitmask(isFinite) === 0xffff) return Halves.sumOfFiniteFp16(a, b);
    }
    return Halves.narrow<H>(
      Simd.combineLanes<f32>(op, Halves.widenEven<H>(a), Halves.widenEven<H>(b)),
      Simd.combineLanes<f32>(op, Halves.widenOdd<H>(a), Halves.widenOdd<H>(b)),
    );
  }
}

class Simd {
  @inline static multiplyBytes(a: v128, b: v128): v128 {
    const high = i16x8.mul(i16x8.shr_u(a, 8), v128.and(b, i16x8.splat(-256)));
    return v128.bitselect(i16x8.mul(a, b), high, i16x8.splat(255));
  }

  @inline static combineLanes<T>(op: i32, a: v128, b: v128): v128 {
    if (op === 5) return v128.and(a, b);
    if (op === 6) return v128.or(a, b);
    if (op === 7) return v128.xor(a, b);
    if (op === 0) return v128.add<T>(a, b);
    if (op === 1) {
      if (sizeof<T>() === 1) return Simd.multiplyBytes(a, b);
      else return v128.mul<T>(a, b);
    }
    if (isInteger<T>() && sizeof<T>() === 8) {
      const bias = i64x2.splat(isSigned<T>() ? 0 : i64.MIN_VALUE);
      const less = i64x2.lt_s(v128.xor(a, bias), v128.xor(b, bias));
      return op === 2 ? v128.bitselect(b, a, less) : v128.bitselect(a, b, less);
    } else return op === 2 ? v128.max<T>(a, b) : v128.min<T>(a, b);
  }

  @inline static combine<T>(op: i32, a: v128, b: v128): v128 {
    if (isReference<T>()) return Halves.combine<T>(op, a, b);
    else return Simd.combineLanes<T>(op, a, b);
  }

  @inline static combineLine<T>(op: i32, out: usize, a: usize, b: usize): void {
    const first = Simd.combine<T>(op, v128.load(a), v128.load(b));
    const second = Simd.combine<T>(op, v128.load(a, 16), v128.load(b, 16));
    const third = Simd.combine<T>(op, v128.load(a, 32), v128.load(b, 32));
    const fourth = Simd.combine<T>(op, v128.load(a, 48), v128.load(b, 48));
    v128.store(out, first);
    v128.store(out, second, 16);
    v128.store(out, third, 32);
    v128.store(out, fourth, 48);
  }

  @inline static sweep<T>(op: i32, out: usize, a: usize, b: usize, bytes: usize): void {
    // Both halves at once keep more loads in flight, which is a quarter faster on data that is not in the caches.
    const half = (bytes >> 1) & ~63;
    for (let at: usize = 0; at < half; at += 64) {
      Simd.combineLine<T>(op, out + at, a + at, b + at);
      Simd.combineLine<T>(op, out + half + at, a + half + at, b + half + at);
    }
    let i: usize = half + half;
    for (; i + 16 <= bytes; i += 16) v128.store(out + i, Simd.combine<T>(op, v128.load(a + i), v128.load(b + i)));
    if (i === bytes) return;
    memory.copy(TAIL_A, a + i, bytes - i);
    memory.copy(TAIL_B, b + i, bytes - i);
    v128.store(TAIL_OUT, Simd.combine<T>(op, v128.load(TAIL_A), v128.load(TAIL_B)));
    memory.copy(out + i, TAIL_OUT, bytes - i);
  }

  @inline static quotient<T>(lanes: v128, by: f64): v128 {
    if (isReference<T>()) {
      const divisor = f32x4.splat(<f32>by);
      return Halves.narrow<T>(
        f32x4.div(Halves.widenEven<T>(lanes), divisor),
        f32x4.div(Halves.widenOdd<T>(lanes), divisor),
      );
    } else return v128.div<T>(lanes, v128.splat<T>(<T>by));
  }
}

/**
 * Totals of integers that are exact for up to 65,536 terms: fp32 for terms of 8 bits, and fp64 for those of 16 or 32.
 * The quotient of such a total truncates to the true one.
 */
class Totals {
  /** How many bytes of terms make one vector of totals. */
  @inline static step<T>(): usize {
    return sizeof<T>() === 4 ? 8 : 4;
  }

  @inline static terms<T>(at: usize): v128 {
    if (sizeof<T>() === 4) {
      const words = v128.load64_zero(at);
      return isSigned<T>() ? f64x2.convert_low_i32x4_s(words) : f64x2.convert_low_i32x4_u(words);
    }
    if (sizeof<T>() === 2) return f64x2.convert_low_i32x4_s(isSigned<T>() ? v128.load16x4_s(at) : v128.load16x4_u(at));
    return f32x4.convert_i32x4_s(i32x4.extend_low_i16x8_s(isSigned<T>() ? v128.load8x8_s(at) : v128.load8x8_u(at)));
  }
}

// Each branch inlines `sweep` with a constant, so no loop tests `op`.
function reduceAs<T>(op: i32, out: usize, a: usize, b: usize, bytes: usize): void {
  if (op === 0) Simd.sweep<T>(0, out, a, b, bytes);
  else if (op === 1) Simd.sweep<T>(1, out, a, b, bytes);
  else if (op === 2) Simd.sweep<T>(2, out, a, b, bytes);
  else Simd.sweep<T>(3, out, a, b, bytes);
}

function reduceBits(op: i32, out: usize, a: usize, b: usize, bytes: usize): void {
  if (op === 5) Simd.sweep<u8>(5, out, a, b, bytes);
  else if (op === 6) Simd.sweep<u8>(6, out, a, b, bytes);
  else Simd.sweep<u8>(7, out, a, b, bytes);
}

/** out = a op b. `dtype` is an index into DTYPES of base/src/dtype.ts. */
export function reduce(dtype: i32, op: i32, out: usize, a: usize, b: usize, bytes: usize): void {
  if (op >= 5) return reduceBits(op, out, a, b, bytes);
  switch (dtype) {
    case 0:
      return reduceAs<i8>(op, out, a, b, bytes);
    case 1:
      return reduceAs<u8>(op, out, a, b, bytes);
    case 2:
      return reduceAs<i16>(op, out, a, b, bytes);
    case 3:
      return reduceAs<u16>(op, out, a, b, bytes);
    case 4:
      return reduceAs<i32>(op, out, a, b, bytes);
    case 5:
      return reduceAs<u32>(op, out, a, b, bytes);
    case 6:
      return reduceAs<i64>(op, out, a, b, bytes);
    case 7:
      return reduceAs<u64>(op, out, a, b, bytes);
    case 8:
      return reduceAs<f32>(op, out, a, b, bytes);
    case 9:
      return reduceAs<f64>(op, out, a, b, bytes);
    case 10:
      return reduceAs<Fp16>(op, out, a, b, bytes);
    default:
      return reduceAs<Bf16>(op, out, a, b, bytes);
  }
}

function divideFloats<T>(at: usize, bytes: usize, by: f64): void {
  let i: usize = 0;
  for (; i + 16 <= bytes; i += 16) v128.store(at + i, Simd.quotient<T>(v128.load(at + i), by));
  memory.copy(TAIL_A, at + i, bytes - i);
  v128.store(TAIL_OUT, Simd.quotient<T>(v128.load(TAIL_A), by));
  memory.copy(at + i, TAIL_OUT, bytes - i);
}

/** For floats only. */
export function divide(dtype: i32, at: usize, bytes: usize, by: f64): void {
  switch (dtype) {
    case 8:
      return divideFloats<f32>(at, bytes, by);
    case 9:
      return divideFloats<f64>(at, bytes, by);
    case 10:
      return divideFloats<Fp16>(at, bytes, by);
    default:
      return divideFloats<Bf16>(at, bytes, by);
  }
}

function addTerms<T>(totals: usize, from: usize, bytes: usize, isFirst: bool): void {
  for (const end = from + bytes; from < end; from += Totals.step<T>(), totals += 16) {
    const terms = Totals.terms<T>(from);
    if (isFirst) v128.store(totals, terms);
    else
      v128.store(totals, sizeof<T>() === 1 ? f32x4.add(v128.load(totals), terms) : f64x2.add(v128.load(totals), terms));
  }
}

/** The total of a 64-bit type is two i64: the sum of the terms' upper halves, and then of their lower halves. */
function addWideTerms<T>(totals: usize, from: usize, bytes: usize, isFirst: bool): void {
  for (const end = from + bytes; from < end; from += 8, totals += 16) {
    const term = load<T>(from);
    store<i64>(totals, (isFirst ? 0 : load<i64>(totals)) + <i64>(term >> 32));
    store<i64>(totals, (isFirst ? 0 : load<i64>(totals, 8)) + <i64>(<u32>term), 8);
  }
}

// Long division, in digits of 32 bits, unless the whole total fits an i64.
function wideQuotient(upperSum: i64, lowerSum: i64, by: i64): i64 {
  const upper = upperSum + (lowerSum >> 32);
  if (upper === <i64>(<i32>upper)) return ((upperSum << 32) + lowerSum) / by;
  const upperFloor = (upper < 0 ? upper - by + 1 : upper) / by;
  const lower = ((upper - upperFloor * by) << 32) + (lowerSum & 0xffffffff);
  const lowerFloor = lower / by;
  return (upperFloor << 32) + lowerFloor + <i64>(upper < 0 && lowerFloor * by !== lower);
}

function divideTotals<T>(totals: usize, bytes: usize, by: i32): void {
  const divisor = sizeof<T>() === 1 ? f32x4.splat(<f32>by) : f64x2.splat(by);
  const shifter = sizeof<T>() === 1 ? v128.load32_splat(FP32_SHIFTER) : v128.load64_splat(FP64_SHIFTER);
  for (let at = totals, end = totals + bytes; at < end; at += Totals.step<T>(), totals += 16) {
    if (sizeof<T>() === 1) {
      const means = f32x4.add(f32x4.trunc(f32x4.div(v128.load(totals), divisor)), shifter);
      v128.store32_lane(at, i8x16.swizzle(means, v128.load32_splat(FIRST_BYTES)), 0);
    } else {
      const means = f64x2.add(f64x2.trunc(f64x2.div(v128.load(totals), divisor)), shifter);
      v128.store_lane<T>(at, means, 0);
      v128.store_lane<T>(at + sizeof<T>(), means, <u8>(8 / sizeof<T>()));
    }
  }
}

/** Adds integers to totals that cannot overflow, which take up to four times their bytes. It may read past `bytes`. */
export function accumulate(dtype: i32, totals: usize, from: usize, bytes: usize, isFirst: bool): void {
  switch (dtype) {
    case 0:
      return addTerms<i8>(totals, from, bytes, isFirst);
    case 1:
      return addTerms<u8>(totals, from, bytes, isFirst);
    case 2:
      return addTerms<i16>(totals, from, bytes, isFirst);
    case 3:
      return addTerms<u16>(totals, from, bytes, isFirst);
    case 4:
      return addTerms<i32>(totals, from, bytes, isFirst);
    case 5:
      return addTerms<u32>(totals, from, bytes, isFirst);
    case 6:
      return addWideTerms<i64>(totals, from, bytes, isFirst);
    default:
      return addWideTerms<u64>(totals, from, bytes, isFirst);
  }
}

/** Divides such totals, truncating, into `bytes` of integers that are packed in place. */
export function mean(elementBytes: i32, totals: usize, bytes: usize, by: i32): void {
  if (elementBytes === 1) return divideTotals<i8>(totals, bytes, by);
  if (elementBytes === 2) return divideTotals<i16>(totals, bytes, by);
  if (elementBytes === 4) return divideTotals<i32>(totals, bytes, by);
  for (let i: usize = 0; i < bytes; i += 8)
    store<i64>(totals + i, wideQuotient(load<i64>(totals + 2 * i), load<i64>(totals + 2 * i, 8), by));
}

function widenAs<H>(out: usize, from: usize, bytes: usize, factor: f32): void {
  const factors = f32x4.splat(factor);
  for (const end = from + bytes; from < end; from += 16, out += 32) {
    const bits = v128.load(from);
    v128.store(out, f32x4.mul(Halves.widenEven<H>(bits), factors));
    v128.store(out, f32x4.mul(Halves.widenOdd<H>(bits), factors), 16);
  }
}

/** 16-bit floats to fp32, times `factor`, in whole groups of eight, and in an order that only `narrow` undoes. */
export function widen(dtype: i32, out: usize, from: usize, bytes: usize, factor: f32): void {
  if (dtype === 10) widenAs<Fp16>(out, from, bytes, factor);
  else widenAs<Bf16>(out, from, bytes, factor);
}

/** Such groups back to `bytes` of 16-bit floats, which are packed in place. */
export function narrow(dtype: i32, at: usize, bytes: usize): void {
  for (let i: usize = 0; i < bytes; i += 16) {
    const even = v128.load(at + 2 * i);
    const odd = v128.load(at + 2 * i, 16);
    v128.store(at + i, dtype === 10 ? Halves.narrow<Fp16>(even, odd) : Halves.narrow<Bf16>(even, odd));
  }
}

export function copy(to: usize, from: usize, bytes: usize): void {
  memory.copy(to, from, bytes);
}
