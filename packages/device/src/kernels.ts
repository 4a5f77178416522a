// The SIMD kernels that reduce and copy in device memory.
import { readFileSync } from 'node:fs';
import { type DType, DTYPES, elementBytesOf, isHalf, isInteger, KIB, OPS, type ReduceOp } from '@hccl/base';
import { WORKSPACE } from './memory.js';

/** The exports of ../assembly/kernels.ts. Addresses and lengths are in bytes. */
export interface Kernels {
  reduce(dtype: number, op: number, out: number, a: number, b: number, bytes: number): void;
  divide(dtype: number, at: number, bytes: number, by: number): void;
  accumulate(dtype: number, totals: number, from: number, count: number): void;
  mean(elementBytes: number, out: number, totals: number, count: number, by: number): void;
  zero(at: number, bytes: number): void;
  widen(dtype: number, out: number, from: number, count: number): void;
  narrow(dtype: number, at: number, count: number): void;
  copy(to: number, from: number, bytes: number): void;
}

let compiled: WebAssembly.Module | undefined;

export function loadKernels(memory: WebAssembly.Memory): Kernels {
  compiled ??= new WebAssembly.Module(readFileSync(new URL('./kernels.wasm', import.meta.url)));
  return new WebAssembly.Instance(compiled, { env: { memory } }).exports as unknown as Kernels;
}

const FP32 = DTYPES.indexOf('fp32');

/** A fold works on this much of each source at a time, so that its running total stays in the first-level cache. */
const TILE_BYTES = 8 * KIB;
const TOTAL = WORKSPACE.address;
/** Where a 16-bit term is widened. */
const TERM = WORKSPACE.address + WORKSPACE.bytes / 2;

/** The most that `accumulate` takes for one total, and how many of those stay in the first-level cache. */
const TOTAL_BYTES = 16;
const TOTALS_PER_TILE = 2048;

/** Divided by this, terms have a sum no larger than they are. It is a power of two, so only tiny ones lose bits. */
export const scaleForMeanOf = (terms: number): number => 2 ** Math.ceil(Math.log2(terms));

/** One op on one type, in device memory. */
export class Reducer {
  private readonly type: number;
  private readonly code: number;

  constructor(
    private readonly kernels: Kernels,
    private readonly dtype: DType,
    private readonly op: ReduceOp,
  ) {
    this.type = DTYPES.indexOf(dtype);
    this.code = OPS.indexOf(op === 'avg' ? 'sum' : op);
  }

  reduce(out: number, a: number, b: number, bytes: number): void {
    this.kernels.reduce(this.type, this.code, out, a, b, bytes);
  }

  /** For floats only. */
  divide(at: number, bytes: number, by: number): void {
    if (by !== 1) this.kernels.divide(this.type, at, bytes, by);
  }

  /** Reduces all sources in order. A mean of integers is exact, and 16-bit floats are reduced in fp32 and rounded once. */
  fold(out: number, sources: number[], bytes: number): void {
    if (this.op === 'avg' && isInteger(this.dtype)) return this.meanOfIntegers(out, sources, bytes);
    for (let at = 0; at < bytes; at += TILE_BYTES) {
      const length = Math.min(TILE_BYTES, bytes - at);
      const tiles = sources.map((source) => source + at);
      if (isHalf(this.dtype)) this.foldWidened(tiles, length);
      else this.foldTiles(tiles, length);
      this.kernels.copy(out + at, TOTAL, length);
    }
  }

  private foldTiles([first, ...rest]: number[], bytes: number): void {
    this.kernels.copy(TOTAL, first, bytes);
    for (const tile of rest) this.reduce(TOTAL, TOTAL, tile, bytes);
    if (this.op === 'avg') this.divide(TOTAL, bytes, 1 + rest.length);
  }

  private meanOfIntegers(out: number, sources: number[], bytes: number): void {
    const { kernels, type } = this;
    const elementBytes = elementBytesOf(this.dtype);
    for (let at = 0; at < bytes; at += TOTALS_PER_TILE * elementBytes) {
      const count = Math.min(TOTALS_PER_TILE, (bytes - at) / elementBytes);
      kernels.zero(TOTAL, count * TOTAL_BYTES);
      for (const source of sources) kernels.accumulate(type, TOTAL, source + at, count);
      kernels.mean(elementBytes, out + at, TOTAL, count, sources.length);
    }
  }

  private foldWidened(tiles: number[], bytes: number): void {
    const { kernels, type } = this;
    const count = bytes / elementBytesOf(this.dtype);
    const wideBytes = count * elementBytesOf('fp32');
    // A sum of bf16 can overflow fp32 where its mean would not.
    const scale = this.dtype === 'bf16' && this.op === 'avg' ? scaleForMeanOf(tiles.length) : 1;
    tiles.forEach((tile, i) => {
      const widened = i === 0 ? TOTAL : TERM;
      kernels.widen(type, widened, tile, count);
      if (scale > 1) kernels.divide(FP32, widened, wideBytes, scale);
      if (i > 0) kernels.reduce(FP32, this.code, TOTAL, TOTAL, TERM, wideBytes);
    });
    if (this.op === 'avg') kernels.divide(FP32, TOTAL, wideBytes, tiles.length / scale);
    kernels.narrow(type, TOTAL, count);
  }
}
