// Makes the call of a V collective, whose blocks may differ in size.
import { badArgument } from '@hccl/base';
import type { TypedArray } from '@hccl/device';
import type { CallSpec, Layout } from '@hccl/engine';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, BLOCK_OPTIONS, PAIR_OPTIONS } from '../options.js';
import { commonDtype, countsArgument, opArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { checkDisjoint, checkInside, checkOverlap, packedLayout } from './layouts.js';
import { specFor } from './specs.js';

export type UnevenKind = 'allGatherV' | 'reduceScatterV' | 'allToAllV';

type Blocks = Pick<CallSpec, 'counts' | 'send' | 'recv'>;
type Side = 'send' | 'recv';

/** The two options that lay out one buffer. */
interface LayoutOptions {
  counts: 'counts' | 'sendCounts' | 'recvCounts';
  displs: 'displs' | 'sendDispls' | 'recvDispls';
}

interface Arguments {
  kind: UnevenKind;
  send: TypedArray;
  recv: TypedArray;
  options: AnyOptions;
}

function readLayout(size: number, args: Arguments, side: Side, names: LayoutOptions): Layout {
  const { kind, options } = args;
  const displs = options[names.displs] ?? undefined;
  const layout = packedLayout(countsArgument(kind, names.counts, options[names.counts], size));
  if (displs !== undefined) layout.displs = countsArgument(kind, names.displs, displs, size);
  checkInside(kind, side, layout, args[side]);
  if (side === 'recv') checkDisjoint(kind, side, layout);
  return layout;
}

function blocksOfAllToAll({ size }: HostComm, args: Arguments): Blocks {
  return {
    counts: 0,
    send: readLayout(size, args, 'send', { counts: 'sendCounts', displs: 'sendDispls' }),
    recv: readLayout(size, args, 'recv', { counts: 'recvCounts', displs: 'recvDispls' }),
  };
}

/** One buffer holds a block for each rank, and the other this rank's block. */
function blocksOfOneSide({ rank, size }: HostComm, args: Arguments): Blocks {
  const isGather = args.kind === 'allGatherV';
  const narrowSide = isGather ? 'send' : 'recv';
  const all = readLayout(size, args, isGather ? 'recv' : 'send', { counts: 'counts', displs: 'displs' });
  const { length } = args[narrowSide];
  if (length !== all.counts[rank])
    throw badArgument(`${args.kind}: ${narrowSide} has ${length} elements, but counts[${rank}] is ${all.counts[rank]}`);
  const own = packedLayout([length]);
  return { counts: all.counts, send: isGather ? own : all, recv: isGather ? all : own };
}

export function unevenCall(
  comm: HostComm,
  kind: UnevenKind,
  send: TypedArray,
  recv: TypedArray,
  options: AnyOptions,
): Call {
  checkCall(comm, kind, options, kind === 'allToAllV' ? PAIR_OPTIONS : BLOCK_OPTIONS);
  const dtype = commonDtype(kind, send, recv, options.dtype);
  const op = opArgument(kind, options.op);
  const args = { kind, send, recv, options };
  const blocks = kind === 'allToAllV' ? blocksOfAllToAll(comm, args) : blocksOfOneSide(comm, args);
  const cached = specFor(comm, { kind, dtype, op, root: 0, algorithm: options.algorithm, ...blocks });
  checkOverlap(comm.rank, cached.spec, send, recv);
  return newCall(comm, cached, send, recv, options);
}
