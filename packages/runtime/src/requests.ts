// Turns the arguments of a call into a request, or refuses them. Nothing here has any effect on the communicator.
import { badArgument, show } from '@hccl/base';
import { checkOptions } from '@hccl/cluster';
import {
  type Allocation,
  checkStream,
  type DType,
  HeldArray,
  Outcome,
  type Stream,
  type TypedArray,
} from '@hccl/device';
import { type CallKind, type CallSpec, type Layout, NO_BLOCKS } from '@hccl/engine';
import type { Pattern } from '@hccl/schedule';
import {
  checkDisjoint,
  checkInside,
  countsArgument,
  opArgument,
  overlap,
  packed,
  rankArgument,
  timeoutArgument,
  typeOf,
} from './arguments.js';
import { conflictsAmong } from './conflicts.js';
import type { KnownSpec, Member } from './member.js';
import { type AnyOptions, BLOCK_OPTIONS, type Counts, PAIR_OPTIONS, PLAIN_OPTIONS } from './options.js';
import { evenSpec, newSpec, type Shape, specFor } from './specs.js';

export interface Request {
  member: Member;
  known: KnownSpec;
  send: TypedArray | undefined;
  recv: TypedArray | undefined;
  /** Those of `send` and `recv`; undefined for a plain array. */
  allocations: [Allocation | undefined, Allocation | undefined];
  /** `send` and `recv` again, where they are plain arrays and not empty. The host copies those in and out. */
  plainSend: HeldArray | undefined;
  plainRecv: HeldArray | undefined;
  stream: Stream;
  explicit: boolean;
  timeoutMs: number;
  outcome: Outcome;
}

export const isTransfer = ({ known: { spec } }: Request): boolean => spec.kind === 'send' || spec.kind === 'recv';

function begin(member: Member, what: string, options: AnyOptions, known: ReadonlySet<string>): void {
  member.checkOpen(what);
  checkOptions(options, known, what);
  checkStream(options.stream, what);
}

const heldIfPlain = (array: TypedArray | undefined, allocation: Allocation | undefined): HeldArray | undefined =>
  array !== undefined && allocation === undefined && array.length > 0 ? new HeldArray(array) : undefined;

function request(
  member: Member,
  known: KnownSpec,
  send: TypedArray | undefined,
  recv: TypedArray | undefined,
  options: AnyOptions,
  stream: Stream = member.stream,
): Request {
  const { kind } = known.spec;
  const { device, settings } = member.world;
  const sendAllocation = send && device.arrays.locate(send, kind);
  const recvAllocation = recv === send ? sendAllocation : recv && device.arrays.locate(recv, kind);
  return {
    member,
    known,
    send,
    recv,
    allocations: [sendAllocation, recvAllocation],
    plainSend: heldIfPlain(send, sendAllocation),
    plainRecv: heldIfPlain(recv, recvAllocation),
    stream: options.stream ?? stream,
    explicit: options.stream !== undefined,
    timeoutMs: timeoutArgument(kind, options.timeoutMs, settings.execTimeoutMs),
    outcome: new Outcome(),
  };
}

function commonType(what: string, send: unknown, recv: unknown, given: DType | undefined): DType {
  const dtype = typeOf(what, 'send', send, given);
  if (recv === send || typeOf(what, 'recv', recv, given) === dtype) return dtype;
  throw badArgument(`${what}: send holds ${dtype}, but recv holds ${typeOf(what, 'recv', recv, given)}`);
}

/** Buffers may overlap only in place: the smaller is then this rank's own block of the larger. */
function checkOverlap(
  member: Member,
  { kind, send: sendLayout, recv: recvLayout }: CallSpec,
  send: TypedArray,
  recv: TypedArray,
): void {
  if (!overlap(send, recv)) return;
  if (kind === 'allToAll' || kind === 'allToAllV')
    throw badArgument(`${kind}: send and recv overlap, and an all-to-all cannot run in place`);
  const own = (array: TypedArray, { displs }: Layout): number =>
    array.byteOffset + displs[displs.length > 1 ? member.rank : 0] * array.BYTES_PER_ELEMENT;
  if (own(send, sendLayout) === own(recv, recvLayout)) return checkDisjoint(kind, 'send', sendLayout);
  throw badArgument(
    `${kind}: send and recv overlap; in place means the same array, or this rank's own block of the larger one`,
  );
}

/** Which buffer gives the count, and whether the other holds a block for each rank or exists only on the root. */
const SIDES: Record<Pattern, { base: 'send' | 'recv'; wide: boolean; onRoot: boolean; uneven?: string }> = {
  allReduce: { base: 'send', wide: false, onRoot: false },
  broadcast: { base: 'recv', wide: false, onRoot: true },
  reduce: { base: 'send', wide: false, onRoot: true },
  allGather: { base: 'send', wide: true, onRoot: false, uneven: 'allGatherV' },
  gather: { base: 'send', wide: true, onRoot: true },
  reduceScatter: { base: 'recv', wide: true, onRoot: false, uneven: 'reduceScatterV' },
  scatter: { base: 'recv', wide: true, onRoot: true },
  allToAll: { base: 'send', wide: false, onRoot: false },
};

export function evenRequest(
  member: Member,
  kind: Pattern,
  sendGiven: TypedArray | null,
  recvGiven: TypedArray | null,
  options: AnyOptions,
): Request {
  begin(member, kind, options, PLAIN_OPTIONS);
  const { base, wide, onRoot, uneven } = SIDES[kind];
  const { size } = member;
  const root = onRoot ? rankArgument(kind, 'root', options.root ?? 0, size) : 0;
  const [own, other] = base === 'send' ? [sendGiven!, recvGiven!] : [recvGiven!, sendGiven!];
  const both = !onRoot || root === member.rank;
  const dtype =
    both && own !== other
      ? commonType(kind, sendGiven, recvGiven, options.dtype)
      : typeOf(kind, own === other ? 'the data' : base, own, options.dtype);
  if (both && other.length !== (wide ? size : 1) * own.length) {
    const need = wide
      ? `${size} ranks x ${own.length} in ${base} = ${size * own.length}`
      : `${own.length}, as in ${base}`;
    const advice = uneven ? `. For blocks of unequal size, use ${uneven}` : '';
    throw badArgument(
      `${kind}: ${base === 'send' ? 'recv' : 'send'} has ${other.length} elements, but needs ${need}${advice}`,
    );
  }
  if (kind === 'allToAll' && own.length % size !== 0) {
    throw badArgument(
      `allToAll: ${own.length} elements do not divide among ${size} ranks. For blocks of unequal size, use allToAllV`,
    );
  }
  const op = options.op === undefined ? 'sum' : opArgument(kind, options.op);
  const known = evenSpec(
    member,
    kind,
    dtype,
    op,
    root,
    kind === 'allToAll' ? own.length / size : own.length,
    options.algorithm,
  );
  const send = both || base === 'send' ? sendGiven! : undefined;
  const recv = both || base === 'recv' ? recvGiven! : undefined;
  if (send && recv && (send !== recv || kind === 'allToAll')) checkOverlap(member, known.spec, send, recv);
  return request(member, known, send, recv, options);
}

function layoutOf(
  member: Member,
  what: string,
  names: [string, string, 'send' | 'recv'],
  counts: Counts | undefined,
  displs: Counts | undefined,
  array: TypedArray,
): Layout {
  const layout = packed(countsArgument(what, names[0], counts, member.size));
  if (displs !== undefined && displs !== null) layout.displs = countsArgument(what, names[1], displs, member.size);
  checkInside(what, names[2], layout, array);
  if (names[2] === 'recv') checkDisjoint(what, 'recv', layout);
  return layout;
}

export function unevenRequest(
  member: Member,
  kind: 'allGatherV' | 'reduceScatterV' | 'allToAllV',
  send: TypedArray,
  recv: TypedArray,
  options: AnyOptions,
): Request {
  begin(member, kind, options, kind === 'allToAllV' ? PAIR_OPTIONS : BLOCK_OPTIONS);
  const common = {
    kind,
    dtype: commonType(kind, send, recv, options.dtype),
    op: opArgument(kind, options.op),
    root: 0,
    algorithm: options.algorithm,
  };
  let shape: Shape;
  if (kind === 'allToAllV') {
    const sends = layoutOf(
      member,
      kind,
      ['sendCounts', 'sendDispls', 'send'],
      options.sendCounts,
      options.sendDispls,
      send,
    );
    const receives = layoutOf(
      member,
      kind,
      ['recvCounts', 'recvDispls', 'recv'],
      options.recvCounts,
      options.recvDispls,
      recv,
    );
    shape = { ...common, counts: 0, send: sends, recv: receives };
  } else {
    const gathers = kind === 'allGatherV';
    const all = layoutOf(
      member,
      kind,
      ['counts', 'displs', gathers ? 'recv' : 'send'],
      options.counts,
      options.displs,
      gathers ? recv : send,
    );
    const { length } = gathers ? send : recv;
    if (length !== all.counts[member.rank]) {
      throw badArgument(
        `${kind}: ${gathers ? 'send' : 'recv'} has ${length} elements, but counts[${member.rank}] is ${all.counts[member.rank]}`,
      );
    }
    shape = {
      ...common,
      counts: all.counts,
      send: gathers ? packed([length]) : all,
      recv: gathers ? all : packed([length]),
    };
  }
  const known = specFor(member, shape);
  checkOverlap(member, known.spec, send, recv);
  return request(member, known, send, recv, options);
}

const bare = (kind: CallKind, dtype: DType, root: number, counts: number, algorithm?: string): Shape => ({
  kind,
  dtype,
  op: 'sum',
  root,
  algorithm,
  counts,
  send: NO_BLOCKS,
  recv: NO_BLOCKS,
});

/** With no `stream`, it is ordered only against others with the same peer and direction. */
export function transferRequest(
  member: Member,
  kind: 'send' | 'recv',
  data: TypedArray,
  peer: number,
  options: AnyOptions,
  stream?: Stream,
): Request {
  begin(member, kind, options, PLAIN_OPTIONS);
  const dtype = typeOf(kind, 'the data', data, options.dtype);
  rankArgument(kind, 'peer', peer, member.size);
  const key = `${kind} ${dtype} ${peer} ${data.length} ${options.algorithm}`;
  const known =
    member.knownSpec(key) ??
    newSpec(member, key, { ...bare(kind, dtype, peer, data.length, options.algorithm), [kind]: packed([data.length]) });
  return request(
    member,
    known,
    kind === 'send' ? data : undefined,
    kind === 'recv' ? data : undefined,
    options,
    stream ?? member.lane(kind, peer),
  );
}

export function batchRequests(member: Member, items: readonly unknown[], options: AnyOptions): Request[] {
  begin(member, 'batchSendRecv', options, PLAIN_OPTIONS);
  if (!Array.isArray(items)) throw badArgument(`batchSendRecv: the items are ${show(items)}, not a list`);
  const requests = items.map((item, i) => {
    const {
      send,
      recv,
      peer,
      dtype = options.dtype,
    } = (item ?? {}) as { send?: TypedArray; recv?: TypedArray; peer: number; dtype?: DType };
    if (!send === !recv) throw badArgument(`batchSendRecv: item ${i} must be { send, peer } or { recv, peer }`);
    return transferRequest(member, send ? 'send' : 'recv', send ?? recv!, peer, { ...options, dtype }, member.stream);
  });
  // Items run side by side, so a receive into another item's buffer would race with it.
  conflictsAmong(requests).forEach(([earlier], i) => {
    if (earlier !== undefined) throw badArgument(`batchSendRecv: the buffers of items ${earlier} and ${i} overlap`);
  });
  return requests;
}

export function barrierRequest(member: Member, options: AnyOptions): Request {
  begin(member, 'barrier', options, PLAIN_OPTIONS);
  const key = `barrier ${options.algorithm}`;
  return request(
    member,
    member.knownSpec(key) ?? newSpec(member, key, bare('barrier', 'uint8', 0, 0, options.algorithm)),
    undefined,
    undefined,
    options,
  );
}

/** Gathers a few numbers from every rank, as control traffic. */
export function splitRequest(member: Member, own: Float64Array, all: Float64Array): Request {
  member.checkOpen('split');
  const blocks = { send: packed([own.length]), recv: packed(member.worldRanks.map(() => own.length)) };
  return request(member, specFor(member, { ...bare('split', 'fp64', 0, own.length), ...blocks }), own, all, {});
}
