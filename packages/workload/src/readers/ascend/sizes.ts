// The size of a collective's larger buffer, from its count or else from the transfers that it made.
import { DTYPE_ALIASES, DTYPES, elementBytesOf, KIB, largest, mean, type DType } from '@hccl/base';
import type { Operator } from './call-names.js';
import type { ProfiledCall, Traffic } from './device-work.js';

/** HCCL reports one rank's block of these, and the largest block of the uneven ones. Of an allToAllV, all that it sends. */
const COUNTED_BY_BLOCK = new Set<Operator>([
  'allGather',
  'allGatherV',
  'reduceScatter',
  'reduceScatterV',
  'allToAll',
  'scatter',
]);

/** An all-reduce whose transfers are smaller may have sent its whole buffer each time. */
const MIN_BLOCK_BYTES = 256 * KIB;

/** Floats of 8 bits count as bytes. */
export function statedDtypeOf({ dataType }: ProfiledCall): DType | undefined {
  const name = String(dataType).toLowerCase();
  return /^(fp8|hif8)/.test(name) ? 'uint8' : DTYPES.find((dtype) => dtype === (DTYPE_ALIASES[name] ?? name));
}

export const dtypeOfCall = (call: ProfiledCall, bytes: number): DType =>
  statedDtypeOf(call) ?? (bytes % 4 === 0 ? 'fp32' : 'uint8');

export function countedBytesOf(call: ProfiledCall, operator: Operator, ranks: number): number | undefined {
  const dtype = statedDtypeOf(call);
  if (!dtype || !Number.isSafeInteger(call.count)) return undefined;
  return call.count! * elementBytesOf(dtype) * (COUNTED_BY_BLOCK.has(operator) ? ranks : 1);
}

function allReduceBytesOf(all: Traffic[], ranks: number): number | undefined {
  const largestBytes = largest(all.map((traffic) => traffic.largestBytes));
  const isByBlocks = largestBytes >= MIN_BLOCK_BYTES || all.every(({ transfers }) => transfers >= 2 * (ranks - 1));
  if (!isByBlocks) return largestBytes;
  // Each block moves twice. Some versions record only one of the two phases.
  if (all.some(({ transfers }) => transfers % 2 === 1)) return undefined;
  return Math.round((mean(all.map(({ bytes }) => bytes)) * ranks) / (2 * (ranks - 1)));
}

/** `all` is the call's traffic on each member that was profiled, and `own` that on this one. */
export function movedBytesOf(own: Traffic, all: Traffic[], operator: Operator, ranks: number): number | undefined {
  const most = largest(all.map(({ bytes }) => bytes));
  const withOwnBlock = (bytes: number): number => Math.round((bytes * ranks) / (ranks - 1));
  if (most === 0 || operator === 'reduce' || operator === 'scatter') return undefined;
  if (operator === 'allReduce') return allReduceBytesOf(all, ranks);
  if (operator === 'allToAllV') return withOwnBlock(own.bytes);
  return operator === 'broadcast' ? most : withOwnBlock(most);
}
