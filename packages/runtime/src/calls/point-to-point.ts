// Makes the calls of sends and receives.
import { badArgument, show } from '@hccl/base';
import type { DType, Stream, TypedArray } from '@hccl/device';
import type { HostComm } from '../host-comm.js';
import { type AnyOptions, PLAIN_OPTIONS } from '../options.js';
import { dtypeArgument, rankArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { conflictsAmong } from './conflicts.js';
import { packedLayout } from './layouts.js';
import { newSpec, plainFields } from './specs.js';

/** With no stream, it is ordered only against others with the same peer and direction. */
export function pointToPointCall(
  comm: HostComm,
  kind: 'send' | 'recv',
  data: TypedArray,
  peer: number,
  options: AnyOptions,
  defaultStream?: Stream,
): Call {
  checkCall(comm, kind, options, PLAIN_OPTIONS);
  const { algorithm } = options;
  const dtype = dtypeArgument(kind, 'the data', data, options.dtype);
  rankArgument(kind, 'peer', peer, comm.size);
  const { length } = data;
  const key = `${kind} ${dtype} ${peer} ${length} ${algorithm}`;
  const cached =
    comm.specs.get(key) ??
    newSpec(comm, key, { ...plainFields(kind, dtype, length, algorithm), root: peer, [kind]: packedLayout([length]) });
  const stream = defaultStream ?? comm.peerStream(kind, peer);
  if (kind === 'send') return newCall(comm, cached, data, undefined, options, stream);
  return newCall(comm, cached, undefined, data, options, stream);
}

interface AnyItem {
  send?: TypedArray;
  recv?: TypedArray;
  peer: number;
  dtype?: DType;
}

export function batchCalls(comm: HostComm, items: readonly unknown[], options: AnyOptions): Call[] {
  checkCall(comm, 'batchSendRecv', options, PLAIN_OPTIONS);
  if (!Array.isArray(items)) throw badArgument(`batchSendRecv: the items are ${show(items)}, not a list`);
  const calls = items.map((item, i) => {
    const { send, recv, peer, dtype = options.dtype } = (item ?? {}) as AnyItem;
    if (!send === !recv) throw badArgument(`batchSendRecv: item ${i} must be { send, peer } or { recv, peer }`);
    return pointToPointCall(comm, send ? 'send' : 'recv', send ?? recv!, peer, { ...options, dtype }, comm.stream);
  });
  // Items run side by side, so a receive into another item's buffer would race with it.
  conflictsAmong(calls).forEach(([earlier], i) => {
    if (earlier !== undefined) throw badArgument(`batchSendRecv: the buffers of items ${earlier} and ${i} overlap`);
  });
  return calls;
}
