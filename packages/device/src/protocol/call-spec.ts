// How the host describes a call to the engine.
import { roundSizesOf, type Settings } from '@hccl/settings';
import { type DType, elementBytesOf, needsWideSum, type ReduceOp, runningTotals } from '@hccl/base';
import { type Collective, elementsPerRound } from '@hccl/schedule';

export type ControlKind = 'barrier' | 'split' | 'shrink' | 'grow';
export type CallKind = Collective | ControlKind | 'scan' | 'send' | 'recv';

/** As the peer of a receive. */
export const ANY_PEER = -1;
export const MAX_TAG = 2 ** 31 - 1;

/** The blocks of one buffer, in elements. */
export interface Layout {
  counts: readonly number[];
  displs: readonly number[];
  /** All blocks that are not empty are the same elements, which are then staged once. */
  isOneBlock?: boolean;
}

/** Everything about a call but its addresses. It crosses to the device thread once, however often the call is made. */
export interface CallSpec {
  kind: CallKind;
  dtype: DType;
  op: ReduceOp;
  /** The root, or the peer of a send or a receive. */
  root: number;
  /** Undefined leaves it to HCCL_ALGO. */
  algorithm: string | undefined;
  /** Elements in each block. In an allToAllV the ranks must first tell each other, and this is 0. */
  counts: number | readonly number[];
  send: Layout;
  recv: Layout;
  /** From `perRoundOf`. The host stages by this number and the device thread plans by it, so their rounds are the same. */
  perRound: number;
  /** In a bundle, it describes the calls that were fused. */
  fused?: string;
  /** How many calls just before it were refused, unknown to the program. */
  skipped?: number;
  /** Of a scan. */
  isExclusive?: boolean;
  /** The public name of a call that carries objects. Its blocks are then slots, as in object-slots.ts. */
  objectCall?: string;
}

export const isPointToPoint = (kind: CallKind): kind is 'send' | 'recv' => kind === 'send' || kind === 'recv';

const CONTROL_KINDS: ReadonlySet<CallKind> = new Set(['barrier', 'split', 'shrink', 'grow']);

/** Control calls are the ranks' own traffic, and are neither paced nor counted. */
export const isControlCall = (kind: CallKind): kind is ControlKind => CONTROL_KINDS.has(kind);

/** Whether an algorithm writes its schedule. */
export const isCollective = (kind: CallKind): kind is Collective =>
  kind !== 'scan' && !isControlCall(kind) && !isPointToPoint(kind);

/** How many elements of each block one round takes, by the rule that `ClusterModel.resolveCall` has for a collective. */
export function perRoundOf({ kind, dtype, op }: Omit<CallSpec, 'perRound'>, size: number, settings: Settings): number {
  // A send is one block, as a broadcast is. A scan that sums in a wider type holds a block from every rank.
  const likeCollective = kind === 'scan' && needsWideSum(op, dtype) ? 'allGather' : 'broadcast';
  const { roundBytes } = roundSizesOf(settings.bufferSizeMiB);
  return elementsPerRound(isCollective(kind) ? kind : likeCollective, size, elementBytesOf(dtype), roundBytes);
}

/** Where each block of one round lies in a staging buffer, in elements, and then the buffer's length. */
export function stagedOffsets({ counts, isOneBlock }: Layout, perRound: number): number[] {
  if (isOneBlock) return [...counts.map(() => 0), Math.min(Math.max(...counts), perRound)];
  return [0, ...runningTotals(counts.map((count) => Math.min(count, perRound)))];
}
