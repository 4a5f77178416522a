// Makes the call of a collective whose blocks are all of one size.
import { badArgument, type HcclError, type TypedArray } from '@hccl/base';
import type { Pattern } from '@hccl/schedule';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, PLAIN_OPTIONS } from '../options.js';
import { commonDtype, dtypeArgument, opArgument, rankArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { checkOverlap } from './layouts.js';
import { evenSpec } from './specs.js';

interface Buffers {
  /** The buffer that every rank has, and that gives the count. */
  counted: 'send' | 'recv';
  /** Whether the other buffer holds that count for each rank, and whether only the root has it. */
  isOtherWide: boolean;
  isOtherOnRoot: boolean;
  /** The collective to suggest if the lengths do not fit. */
  unevenForm?: string;
}

const BUFFERS: Record<Pattern, Buffers> = {
  allReduce: { counted: 'send', isOtherWide: false, isOtherOnRoot: false },
  broadcast: { counted: 'recv', isOtherWide: false, isOtherOnRoot: true },
  reduce: { counted: 'send', isOtherWide: false, isOtherOnRoot: true },
  allGather: { counted: 'send', isOtherWide: true, isOtherOnRoot: false, unevenForm: 'allGatherV' },
  gather: { counted: 'send', isOtherWide: true, isOtherOnRoot: true, unevenForm: 'gatherV' },
  reduceScatter: { counted: 'recv', isOtherWide: true, isOtherOnRoot: false, unevenForm: 'reduceScatterV' },
  scatter: { counted: 'recv', isOtherWide: true, isOtherOnRoot: true, unevenForm: 'scatterV' },
  allToAll: { counted: 'send', isOtherWide: false, isOtherOnRoot: false },
};

const suggest = (unevenForm: string): string => `. For blocks of unequal size, use ${unevenForm}`;

function lengthError(kind: Pattern, size: number, count: number, length: number): HcclError {
  const { counted, isOtherWide, unevenForm } = BUFFERS[kind];
  const other = counted === 'send' ? 'recv' : 'send';
  const need = isOtherWide ? `${size} ranks x ${count} in ${counted} = ${size * count}` : `${count}, as in ${counted}`;
  return badArgument(
    `${kind}: ${other} has ${length} elements, but needs ${need}${unevenForm ? suggest(unevenForm) : ''}`,
  );
}

function blockCountOf(size: number, length: number): number {
  if (length % size === 0) return length / size;
  throw badArgument(`allToAll: ${length} elements do not divide among ${size} ranks${suggest('allToAllV')}`);
}

export function evenCall(
  comm: HostComm,
  kind: Pattern,
  send: TypedArray | null,
  recv: TypedArray | null,
  options: AnyOptions,
): Call {
  checkCall(comm, kind, options, PLAIN_OPTIONS);
  const { counted, isOtherWide, isOtherOnRoot } = BUFFERS[kind];
  const { rank, size } = comm;
  const root = isOtherOnRoot ? rankArgument(kind, 'root', options.root ?? 0, size) : 0;
  const hasBoth = !isOtherOnRoot || root === rank;
  const own = counted === 'send' ? send! : recv!;
  const other = counted === 'send' ? recv! : send!;
  const dtype =
    hasBoth && own !== other
      ? commonDtype(kind, send, recv, options.dtype)
      : dtypeArgument(kind, own === other ? 'the data' : counted, own, options.dtype);
  const { length } = own;
  if (hasBoth && other.length !== (isOtherWide ? size * length : length))
    throw lengthError(kind, size, length, other.length);
  const counts = kind === 'allToAll' ? blockCountOf(size, length) : length;
  const op = opArgument(kind, options.op, dtype);
  const cached = evenSpec(comm, { kind, dtype, op, root, counts, algorithm: options.algorithm, fused: undefined });
  if (!hasBoth)
    return newCall(comm, cached, counted === 'send' ? own : undefined, counted === 'recv' ? own : undefined, options);
  if (own !== other || kind === 'allToAll') checkOverlap(rank, cached.spec, send!, recv!);
  return newCall(comm, cached, send!, recv!, options);
}
