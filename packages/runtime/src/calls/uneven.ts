// Makes the call of a V collective, whose blocks may differ in size.
import { badArgument, type TypedArray } from '@hccl/base';
import type { CallSpec, Layout } from '@hccl/device';
import { traitsOf } from '@hccl/schedule';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, BLOCK_OPTIONS, PAIR_OPTIONS } from '../options.js';
import { commonDtype, countsArgument, dtypeArgument, opArgument, rankArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { checkDisjoint, checkInside, checkOverlap, NO_BLOCKS, packedLayout } from './layouts.js';
import { specFor } from './specs.js';

export type UnevenKind = 'allGatherV' | 'reduceScatterV' | 'allToAllV' | 'gatherV' | 'scatterV';

type Blocks = Pick<CallSpec, 'counts' | 'send' | 'recv'>;
type Side = 'send' | 'recv';

/** The two options that lay out one buffer. */
interface LayoutOptions {
  counts: 'counts' | 'sendCounts' | 'recvCounts';
  displs: 'displs' | 'sendDispls' | 'recvDispls';
}

interface Arguments {
  kind: UnevenKind;
  /** Off the root, one of these is undefined. */
  send: TypedArray | undefined;
  recv: TypedArray | undefined;
  options: AnyOptions;
}

function readLayout(size: number, args: Arguments, side: Side, names: LayoutOptions): Layout {
  const { kind, options } = args;
  const displs = options[names.displs] ?? undefined;
  const layout = packedLayout(countsArgument(kind, names.counts, options[names.counts], size));
  if (displs !== undefined) layout.displs = countsArgument(kind, names.displs, displs, size);
  checkInside(kind, side, layout, args[side]!);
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

const gathers = (kind: UnevenKind): boolean => kind === 'allGatherV' || kind === 'gatherV';

/** One buffer holds this rank's block. The other, where this rank has it, holds a block for each rank. */
function blocksOfOneSide({ rank, size }: HostComm, args: Arguments): Blocks {
  const { kind, options } = args;
  const [narrowSide, wideSide]: Side[] = gathers(kind) ? ['send', 'recv'] : ['recv', 'send'];
  const counts = countsArgument(kind, 'counts', options.counts, size);
  const all = args[wideSide] ? readLayout(size, args, wideSide, { counts: 'counts', displs: 'displs' }) : NO_BLOCKS;
  const { length } = args[narrowSide]!;
  if (length !== counts[rank])
    throw badArgument(`${kind}: ${narrowSide} has ${length} elements, but counts[${rank}] is ${counts[rank]}`);
  const own = packedLayout([length]);
  return { counts, send: gathers(kind) ? own : all, recv: gathers(kind) ? all : own };
}

export function unevenCall(
  comm: HostComm,
  kind: UnevenKind,
  givenSend: TypedArray | null,
  givenRecv: TypedArray | null,
  options: AnyOptions,
): Call {
  checkCall(comm, kind, options, kind === 'allToAllV' ? PAIR_OPTIONS : BLOCK_OPTIONS);
  const { rooted } = traitsOf(kind);
  const root = rooted ? rankArgument(kind, 'root', options.root ?? 0, comm.size) : 0;
  const hasBoth = !rooted || root === comm.rank;
  const send = hasBoth || gathers(kind) ? givenSend! : undefined;
  const recv = hasBoth || !gathers(kind) ? givenRecv! : undefined;
  const dtype = hasBoth
    ? commonDtype(kind, send, recv, options.dtype)
    : dtypeArgument(kind, gathers(kind) ? 'send' : 'recv', send ?? recv, options.dtype);
  const op = opArgument(kind, options.op, dtype);
  const args = { kind, send, recv, options };
  const blocks = kind === 'allToAllV' ? blocksOfAllToAll(comm, args) : blocksOfOneSide(comm, args);
  const cached = specFor(comm, { kind, dtype, op, root, algorithm: options.algorithm, ...blocks });
  if (hasBoth) checkOverlap(comm.rank, cached.spec, send!, recv!);
  return newCall(comm, cached, send, recv, options);
}
