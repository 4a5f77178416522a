// The SIMD kernels that reduce and copy in device memory.
import { readFileSync } from 'node:fs';
import { type DType, DTYPES, elementBytesOf, isHalf, isInteger, KIB, OPS, type ReduceOp } from '@hccl/base';
import { WORKSPACE } from './memory.js';

/** The exports of ../assembly/kernels.ts. Addresses and lengths are in bytes. */
export interface Kernels {
  reduce(dtype: number, op: number, out: number, a: number, b: number, bytes: number): void;
  divide(dtype: number, at: number, bytes: number, by: number): void;
  accumulate(dtype: number, totals: number, from: number, bytes: number, isFirst: boolean): void;
  mean(elementBytes: number, totals: number, bytes: number, by: number): void;
  widen(dtype: number, out: number, from: number, bytes: number, factor: number): void;
  narrow(dtype: number, at: number, bytes: number): void;
  copy(to: number, from: number, bytes: number): void;
}

let compiled: WebAssembly.Module | undefined;

export function loadKernels(memory: WebAssembly.Memory): Kernels {
  compiled ??= new WebAssembly.Module(readFileSync(new URL('./kernels.wasm', import.meta.url)));
  return new WebAssembly.Instance(compiled, { env: { memory } }).exports as unknown as Kernels;
}

const FP32 = DTYPES.indexOf('fp32');

/** A fold works on this much of each source at a time, so that its running total stays in the first-level cache. */
const TILE_BYTES = 4 * KIB;
const TOTAL = WORKSPACE.address;
/** Where a 16-bit term is widened. */
const TERM = WORKSPACE.address + WORKSPACE.bytes / 2;

const VECTOR_BYTES = 16;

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
    const isMeanOfIntegers = this.op === 'avg' && isInteger(this.dtype);
    for (let at = 0; at < bytes; at += TILE_BYTES) {
      const length = Math.min(TILE_BYTES, bytes - at);
      if (isMeanOfIntegers) this.meanOfIntegers(sources, at, length);
      else if (isHalf(this.dtype)) this.foldWidened(sources, at, length);
      else this.foldTile(sources, at, length);
      this.kernels.copy(out + at, TOTAL, length);
    }
  }

  private foldTile(sources: number[], at: number, bytes: number): void {
    this.kernels.copy(TOTAL, sources[0] + at, bytes);
    for (let i = 1; i < sources.length; i++) this.reduce(TOTAL, TOTAL, sources[i] + at, bytes);
    if (this.op === 'avg') this.divide(TOTAL, bytes, sources.length);
  }

  private meanOfIntegers(sources: number[], at: number, bytes: number): void {
    const { kernels, type } = this;
    for (let i = 0; i < sources.length; i++) kernels.accumulate(type, TOTAL, sources[i] + at, bytes, i === 0);
    kernels.mean(elementBytesOf(this.dtype), TOTAL, bytes, sources.length);
  }

  private foldWidened(sources: number[], at: number, bytes: number): void {
    const { kernels, type } = this;
    const wideBytes = 2 * VECTOR_BYTES * Math.ceil(bytes / VECTOR_BYTES);
    // A sum of bf16 can overflow fp32 where its mean would not.
    const scale = this.dtype === 'bf16' && this.op === 'avg' ? scaleForMeanOf(sources.length) : 1;
    for (let i = 0; i < sources.length; i++) {
      kernels.widen(type, i === 0 ? TOTAL : TERM, sources[i] + at, bytes, 1 / scale);
      if (i > 0) kernels.reduce(FP32, this.code, TOTAL, TOTAL, TERM, wideBytes);
    }
    if (this.op === 'avg') kernels.divide(FP32, TOTAL, wideBytes, sources.length / scale);
    kernels.narrow(type, TOTAL, bytes);
  }
}
