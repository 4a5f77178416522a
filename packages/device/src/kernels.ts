// The SIMD kernels that reduce and copy in device memory.
import { readFileSync } from 'node:fs';
import { KIB } from '@hccl/base';
import { type DType, DTYPES, elementBytesOf, isHalf, OPS, type ReduceOp } from './dtype.js';
import { WORKSPACE } from './memory.js';

/** The exports of ../assembly/kernels.ts. Addresses and lengths are in bytes. */
export interface Kernels {
  reduce(dtype: number, op: number, out: number, a: number, b: number, bytes: number): void;
  divide(dtype: number, at: number, bytes: number, by: number): void;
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
    this.finish(TOTAL, bytes, 1 + rest.length);
  }

  private foldWidened(tiles: number[], bytes: number): void {
    const { kernels, type } = this;
    const count = bytes / elementBytesOf(this.dtype);
    const wideBytes = count * elementBytesOf('fp32');
    // A sum of bf16 can overflow fp32 where its mean would not. Terms are scaled by a power of two, which loses no bit.
    const scale = this.dtype === 'bf16' && this.op === 'avg' ? 2 ** Math.ceil(Math.log2(tiles.length)) : 1;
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
