// AssemblyScript, compiled to WebAssembly SIMD at build time. Addresses need no alignment, and lengths are in bytes.
// `op` is 0 for sum, 1 for prod, 2 for max, 3 for min, and 5, 6 and 7 for the bitwise and, or and xor.

// The last few bytes of a buffer go through these three vectors, so that no kernel needs a scalar twin.
const TAIL_A: usize = 16;
const TAIL_B: usize = 32;
const TAIL_OUT: usize = 48;

// Stand-ins by which `combine` tells the two 16-bit floats from each other and from u16.
class Fp16 {}
class Bf16 {}

// `@inline` matters here, and only on a method is it also valid TypeScript, which the linter needs.
class Simd {
  @inline static widenFp16(bits: v128): v128 {
    const magnitude = i32x4.shl(v128.and(bits, i32x4.splat(0x7fff)), 13);
    // Multiplying by 2^112 moves the exponent's bias from 15 to 127, and normalises subnormals.
    const finite = f32x4.mul(magnitude, i32x4.splat(0x77800000));
    const special = v128.and(i32x4.gt_s(magnitude, i32x4.splat(0x0f7fffff)), i32x4.splat(0x7f800000));
    return v128.or(v128.or(finite, special), i32x4.shl(v128.and(bits, i32x4.splat(0x8000)), 16));
  }

  @inline static narrowFp16(value: v128): v128 {
    const magnitude = f32x4.abs(value);
    // Adding 0.5 leaves a subnormal's rounded bits at the bottom of the mantissa.
    const half = i32x4.splat(0x3f000000);
    const subnormal = i32x4.sub(f32x4.add(magnitude, half), half);
    const odd = v128.and(i32x4.shr_u(magnitude, 13), i32x4.splat(1));
    const normal = i32x4.shr_u(i32x4.add(i32x4.add(magnitude, i32x4.splat(0xfff - 0x38000000)), odd), 13);
    let bits = v128.bitselect(
      subnormal,
      i32x4.min_s(normal, i32x4.splat(0x7c00)),
      i32x4.lt_s(magnitude, i32x4.splat(0x38800000)),
    );
    bits = v128.or(bits, v128.and(i32x4.shr_u(value, 16), i32x4.splat(0x8000)));
    return v128.bitselect(i32x4.splat(0x7e00), bits, f32x4.ne(value, value));
  }

  @inline static narrowBf16(value: v128): v128 {
    const odd = v128.and(i32x4.shr_u(value, 16), i32x4.splat(1));
    const bits = i32x4.shr_u(i32x4.add(i32x4.add(value, i32x4.splat(0x7fff)), odd), 16);
    return v128.bitselect(i32x4.splat(0x7fc0), bits, f32x4.ne(value, value));
  }

  @inline static widen4<H>(bits: v128): v128 {
    return idof<H>() === idof<Fp16>() ? Simd.widenFp16(bits) : i32x4.shl(bits, 16);
  }

  @inline static narrow4<H>(value: v128): v128 {
    return idof<H>() === idof<Fp16>() ? Simd.narrowFp16(value) : Simd.narrowBf16(value);
  }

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
    if (isReference<T>()) {
      const low = Simd.combineLanes<f32>(
        op,
        Simd.widen4<T>(i32x4.extend_low_i16x8_u(a)),
        Simd.widen4<T>(i32x4.extend_low_i16x8_u(b)),
      );
      const high = Simd.combineLanes<f32>(
        op,
        Simd.widen4<T>(i32x4.extend_high_i16x8_u(a)),
        Simd.widen4<T>(i32x4.extend_high_i16x8_u(b)),
      );
      return i16x8.narrow_i32x4_u(Simd.narrow4<T>(low), Simd.narrow4<T>(high));
    } else return Simd.combineLanes<T>(op, a, b);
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
      const low = f32x4.div(Simd.widen4<T>(i32x4.extend_low_i16x8_u(lanes)), divisor);
      const high = f32x4.div(Simd.widen4<T>(i32x4.extend_high_i16x8_u(lanes)), divisor);
      return i16x8.narrow_i32x4_u(Simd.narrow4<T>(low), Simd.narrow4<T>(high));
    } else return v128.div<T>(lanes, v128.splat<T>(<T>by));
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

/** out = a op b. `dtype` is an index into DTYPES of ../src/dtype.ts. */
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

// A total is one i64. That of a 64-bit type is two: the sum of the terms' upper halves, and then of their lower halves.
function addTerms<T>(totals: usize, from: usize, count: usize): void {
  for (let i: usize = 0; i < count; i++) {
    const term = load<T>(from + i * sizeof<T>());
    if (sizeof<T>() === 8) {
      const at = totals + 16 * i;
      store<i64>(at, load<i64>(at) + <i64>(term >> 32));
      store<i64>(at, load<i64>(at, 8) + <i64>(<u32>term), 8);
    } else store<i64>(totals + 8 * i, load<i64>(totals + 8 * i) + <i64>term);
  }
}

// Long division, in digits of 32 bits.
function wideQuotient(upperSum: i64, lowerSum: i64, by: i64): i64 {
  const upper = upperSum + (lowerSum >> 32);
  const carried = ((upper % by) + by) % by;
  const lower = (carried << 32) + (lowerSum & 0xffffffff);
  const floor = (((upper - carried) / by) << 32) + lower / by;
  return upper < 0 && lower % by !== 0 ? floor + 1 : floor;
}

function divideTotals<T>(out: usize, totals: usize, count: usize, by: i64): void {
  for (let i: usize = 0; i < count; i++) {
    if (sizeof<T>() === 8)
      store<i64>(out + 8 * i, wideQuotient(load<i64>(totals + 16 * i), load<i64>(totals + 16 * i, 8), by));
    // A total is below 2^48, so a double's quotient truncates to the true one, and is several times quicker.
    else store<T>(out + i * sizeof<T>(), <T>(<i64>(<f64>load<i64>(totals + 8 * i) / <f64>by)));
  }
}

/** Adds integers to totals that cannot overflow. */
export function accumulate(dtype: i32, totals: usize, from: usize, count: usize): void {
  switch (dtype) {
    case 0:
      return addTerms<i8>(totals, from, count);
    case 1:
      return addTerms<u8>(totals, from, count);
    case 2:
      return addTerms<i16>(totals, from, count);
    case 3:
      return addTerms<u16>(totals, from, count);
    case 4:
      return addTerms<i32>(totals, from, count);
    case 5:
      return addTerms<u32>(totals, from, count);
    case 6:
      return addTerms<i64>(totals, from, count);
    default:
      return addTerms<u64>(totals, from, count);
  }
}

/** Divides such totals into integers of `elementBytes`, truncating. */
export function mean(elementBytes: i32, out: usize, totals: usize, count: usize, by: i32): void {
  if (elementBytes === 1) divideTotals<i8>(out, totals, count, by);
  else if (elementBytes === 2) divideTotals<i16>(out, totals, count, by);
  else if (elementBytes === 4) divideTotals<i32>(out, totals, count, by);
  else divideTotals<i64>(out, totals, count, by);
}

export function zero(at: usize, bytes: usize): void {
  memory.fill(at, 0, bytes);
}

/** 16-bit floats to fp32. It may read and write up to three elements past `count`. */
export function widen(dtype: i32, out: usize, from: usize, count: usize): void {
  for (let i: usize = 0; i < count; i += 4) {
    const bits = v128.load16x4_u(from + 2 * i);
    v128.store(out + 4 * i, dtype === 10 ? Simd.widen4<Fp16>(bits) : Simd.widen4<Bf16>(bits));
  }
}

/** fp32 to 16-bit floats, packed in place. It may touch up to three elements past `count`. */
export function narrow(dtype: i32, at: usize, count: usize): void {
  for (let i: usize = 0; i < count; i += 4) {
    const value = v128.load(at + 4 * i);
    const bits = dtype === 10 ? Simd.narrow4<Fp16>(value) : Simd.narrow4<Bf16>(value);
    v128.store64_lane(at + 2 * i, i16x8.narrow_i32x4_u(bits, bits), 0);
  }
}

export function copy(to: usize, from: usize, bytes: usize): void {
  memory.copy(to, from, bytes);
}
