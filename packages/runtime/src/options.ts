// The options of calls.
import type { DType, ReduceOp, TypedArray } from '@hccl/base';
import type { Stream } from '@hccl/device';

export interface CallOptions {
  /** A name such as `ring` or `mesh+nhr`. By default HCCL_ALGO's, or else `auto`. */
  algorithm?: string;
  stream?: Stream;
  /** How long the call may wait for a peer; 0 is for ever. */
  timeoutMs?: number;
  /** Needed only for `fp16` and `bf16` in a `Uint16Array` that neither `encode` nor `alloc` made. */
  dtype?: DType;
}

export interface ReduceOptions extends CallOptions {
  op?: ReduceOp;
}

export interface RootOptions extends CallOptions {
  root?: number;
}

export interface PeerOptions extends CallOptions {
  /** Sends and receives match in order for each pair and tag. From 0, which is the default, to 2³¹ − 1. */
  tag?: number;
}

export interface ScanOptions extends ReduceOptions {
  /** Whether a rank's result leaves out its own input. */
  exclusive?: boolean;
}

export interface GrowOptions {
  /** How long to wait for new processes; the connect timeout by default, and 0 is for ever. */
  timeoutMs?: number;
}

/** Counts and displacements are in elements. */
export type Counts = ArrayLike<number | bigint>;

export interface BlockOptions extends CallOptions {
  counts: Counts;
  /** By default the blocks are packed. */
  displs?: Counts;
}

export interface AllToAllVOptions extends CallOptions {
  sendCounts: Counts;
  recvCounts: Counts;
  sendDispls?: Counts;
  recvDispls?: Counts;
}

export type BatchItem = ({ send: TypedArray } | { recv: TypedArray }) & { peer: number; dtype?: DType; tag?: number };

export type AnyOptions = Partial<
  ReduceOptions & RootOptions & BlockOptions & AllToAllVOptions & PeerOptions & ScanOptions
>;

/** Stands for options that were left out, and needs no checking. */
export const NO_OPTIONS: AnyOptions = Object.freeze({});

const COMMON = ['algorithm', 'stream', 'timeoutMs', 'dtype', 'op', 'root'];

/** Any call may be given `op` and `root`, so that one options object can serve them all. */
export const PLAIN_OPTIONS: ReadonlySet<string> = new Set(COMMON);
export const GROW_OPTIONS: ReadonlySet<string> = new Set(['timeoutMs']);
export const PEER_OPTIONS: ReadonlySet<string> = new Set([...COMMON, 'tag']);
export const SCAN_OPTIONS: ReadonlySet<string> = new Set([...COMMON, 'exclusive']);
export const BLOCK_OPTIONS: ReadonlySet<string> = new Set([...COMMON, 'counts', 'displs']);
export const PAIR_OPTIONS: ReadonlySet<string> = new Set([
  ...COMMON,
  'sendCounts',
  'recvCounts',
  'sendDispls',
  'recvDispls',
]);
