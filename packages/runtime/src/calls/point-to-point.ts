// Makes the calls of sends and receives.
import { badArgument, type DType, mustBe, rankBelow, show, type TypedArray } from '@hccl/base';
import { ANY_PEER, type Stream } from '@hccl/device';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, PEER_OPTIONS } from '../options.js';
import { dtypeArgument, rankArgument, tagArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { conflictsAmong } from './conflicts.js';
import { packedLayout } from './layouts.js';
import { newSpec, plainFields, type SpecFields } from './specs.js';

type Direction = 'send' | 'recv';

/** Gives a rank, or `ANY_PEER`. */
export function peerArgument(comm: HostComm, what: string, direction: Direction, peer: unknown): number {
  if (direction === 'send') return rankArgument(what, 'peer', peer, comm.size);
  if (peer === 'any') return ANY_PEER;
  const { accepts, expected } = rankBelow(comm.size);
  if (accepts(peer)) return peer;
  throw badArgument(mustBe(`${what}: peer`, peer, `${expected}, or 'any'`));
}

/** Takes checked arguments. A call with no stream is ordered only against others of its peer, direction and tag. */
export function transferCall(
  comm: HostComm,
  fields: Pick<SpecFields, 'dtype' | 'root' | 'objectCall'> & { kind: Direction },
  data: TypedArray,
  options: AnyOptions,
  defaultStream?: Stream,
): Call {
  const { kind, dtype, root: peer, objectCall } = fields;
  const { algorithm } = options;
  const { length } = data;
  const tag = tagArgument(objectCall ?? kind, options.tag);
  const key = `${kind} ${dtype} ${peer} ${length} ${algorithm} ${objectCall}`;
  const cached =
    comm.specs.get(key) ??
    newSpec(comm, key, { ...plainFields(kind, dtype, length, algorithm), ...fields, [kind]: packedLayout([length]) });
  const stream = options.stream ?? defaultStream ?? comm.peerStream(kind, peer, tag);
  if (kind === 'send') return newCall(comm, cached, data, undefined, options, stream);
  return newCall(comm, cached, undefined, data, options, stream);
}

export function pointToPointCall(
  comm: HostComm,
  kind: Direction,
  data: TypedArray,
  peer: number | 'any',
  options: AnyOptions,
  defaultStream?: Stream,
): Call {
  checkCall(comm, kind, options, PEER_OPTIONS);
  const dtype = dtypeArgument(kind, 'the data', data, options.dtype);
  return transferCall(comm, { kind, dtype, root: peerArgument(comm, kind, kind, peer) }, data, options, defaultStream);
}

interface AnyItem {
  send?: TypedArray;
  recv?: TypedArray;
  peer: number | 'any';
  dtype?: DType;
  tag?: number;
}

export function batchCalls(comm: HostComm, items: readonly unknown[], options: AnyOptions): Call[] {
  checkCall(comm, 'batchSendRecv', options, PEER_OPTIONS);
  if (!Array.isArray(items)) throw badArgument(`batchSendRecv: the items are ${show(items)}, not a list`);
  const calls = items.map((item, i) => {
    const { send, recv, peer, dtype = options.dtype, tag = options.tag } = (item ?? {}) as AnyItem;
    if (!send === !recv) throw badArgument(`batchSendRecv: item ${i} must be { send, peer } or { recv, peer }`);
    if (recv && peer === 'any')
      throw badArgument(`batchSendRecv: item ${i} is from any rank, and could not say from which; use recv in a group`);
    return pointToPointCall(comm, send ? 'send' : 'recv', send ?? recv!, peer, { ...options, dtype, tag }, comm.stream);
  });
  // Items run side by side, so a receive into another item's buffer would race with it.
  conflictsAmong(calls).forEach(([earlier], i) => {
    if (earlier !== undefined) throw badArgument(`batchSendRecv: the buffers of items ${earlier} and ${i} overlap`);
  });
  return calls;
}
