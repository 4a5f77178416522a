import { readFileSync } from 'node:fs';
import { type DType, DTYPES, elementBytesOf, isHalf, OPS, type ReduceOp } from './dtype.js';
import { TILE_BYTES, TILES } from './memory.js';

/** The exports of ../assembly/kernels.ts. Addresses and lengths are in bytes. */
export interface Kernels {
  reduce(dtype: number, op: number, out: number, a: number, b: number, bytes: number): void;
  divide(dtype: number, at: number, bytes: number, by: number): void;
  widen(dtype: number, out: number, from: number, count: number): void;
  narrow(dtype: number, at: number, count: number): void;
  copy(to: number, from: number, bytes: number): void;
}

export function loadKernels(memory: WebAssembly.Memory): Kernels {
  const module = new WebAssembly.Module(readFileSync(new URL('./kernels.wasm', import.meta.url)));
  return new WebAssembly.Instance(module, { env: { memory } }).exports as unknown as Kernels;
}

const FP32 = DTYPES.indexOf('fp32');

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

  /** Turns a finished sum into an average, if that is the op. */
  finish(at: number, bytes: number, ranks: number): void {
    if (this.op === 'avg' && ranks > 1) this.kernels.divide(this.type, at, bytes, ranks);
  }

  /** Reduces all sources in order, and finishes. 16-bit floats are reduced in fp32 and rounded once. */
  fold(out: number, sources: number[], bytes: number): void {
    const { kernels, type } = this;
    const half = isHalf(this.dtype);
    const [total, term] = [TILES, TILES + 2 * TILE_BYTES];
    // A sum of bf16 can overflow fp32 where its mean would not. Terms are scaled by a power of two, which loses no bit.
    const scale = this.dtype === 'bf16' && this.op === 'avg' ? 2 ** Math.ceil(Math.log2(sources.length)) : 1;
    for (let at = 0; at < bytes; at += TILE_BYTES / 2) {
      const length = Math.min(TILE_BYTES / 2, bytes - at);
      const count = length / elementBytesOf(this.dtype);
      const [wideType, wideLength] = half ? [FP32, 2 * length] : [type, length];
      sources.forEach((source, i) => {
        if (half) kernels.widen(type, i === 0 ? total : term, source + at, count);
        else if (i === 0) kernels.copy(total, source + at, length);
        if (scale > 1) kernels.divide(FP32, i === 0 ? total : term, wideLength, scale);
        if (i > 0) kernels.reduce(wideType, this.code, total, total, half ? term : source + at, wideLength);
      });
      if (this.op === 'avg') kernels.divide(wideType, total, wideLength, sources.length / scale);
      if (half) kernels.narrow(type, total, count);
      kernels.copy(out + at, total, length);
    }
  }
}
