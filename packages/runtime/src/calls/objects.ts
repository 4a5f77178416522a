// Makes the calls that carry objects. Each is the call of arrays with the same pattern, on a slot for each object.
import { badArgument, type HcclError, ignore, messageOf, mustBe, range } from '@hccl/base';
import { SLOT_BYTES } from '@hccl/device';
import { traitsOf } from '@hccl/schedule';
import type { HostComm } from '../host-comm.js';
import type { SerialisedObject } from '../objects/serialise.js';
import { type AnyOptions, PEER_OPTIONS, PLAIN_OPTIONS } from '../options.js';
import { rankArgument } from './arguments.js';
import { type Call, checkCall, newCall } from './call.js';
import { causeInSlot, ObjectTransfer, serialiseObject, slotsOf } from './object-transfer.js';
import { peerArgument, transferCall } from './point-to-point.js';
import { evenSpec } from './specs.js';

/** The pattern of each collective, and whether a rank that sends has a value for each receiver. */
const COLLECTIVE_FORMS = {
  broadcastObject: { kind: 'broadcast', hasValueForEach: false },
  allGatherObject: { kind: 'allGather', hasValueForEach: false },
  allReduceObject: { kind: 'allGather', hasValueForEach: false },
  gatherObject: { kind: 'gather', hasValueForEach: false },
  scatterObject: { kind: 'scatter', hasValueForEach: true },
  allToAllObject: { kind: 'allToAll', hasValueForEach: true },
} as const;

export type ObjectCollective = keyof typeof COLLECTIVE_FORMS;

function checkObjectCall(comm: HostComm, name: string, options: AnyOptions, known: ReadonlySet<string>): void {
  checkCall(comm, name, options, known);
  if (comm.device.bridge.isInGroup())
    throw badArgument(`${name}: a group cannot hold calls with objects; make it after the group`);
}

function serialiseEach(name: string, values: unknown, size: number): SerialisedObject[] {
  if (!Array.isArray(values) || values.length !== size)
    throw badArgument(mustBe(`${name}: values`, values, `a list of ${size} values, one for each rank`));
  return range(size).map((rank) => serialiseObject(name, `values[${rank}]`, values[rank]));
}

/** `finish` gets the values that this rank has received, by sender. */
export function objectCollectiveCall(
  comm: HostComm,
  name: ObjectCollective,
  value: unknown,
  options: AnyOptions,
  finish: (values: unknown[]) => unknown,
): Call {
  checkObjectCall(comm, name, options, PLAIN_OPTIONS);
  const { kind, hasValueForEach } = COLLECTIVE_FORMS[name];
  const { size } = comm;
  const root = traitsOf(kind).rooted ? rankArgument(name, 'root', options.root ?? 0, size) : 0;
  const { algorithm } = options;
  const cached = evenSpec(comm, {
    kind,
    dtype: 'uint8',
    op: 'sum',
    root,
    counts: SLOT_BYTES,
    algorithm,
    objectCall: name,
  });
  const sends = cached.spec.send.counts.length > 0;
  const received = cached.spec.recv.counts.length;
  let objects: SerialisedObject[] = [];
  let refusal: HcclError | undefined;
  try {
    if (sends) objects = hasValueForEach ? serialiseEach(name, value, size) : [serialiseObject(name, 'value', value)];
  } catch (error) {
    refusal = error as HcclError;
    objects = cached.spec.send.counts.map(() => causeInSlot(messageOf(error)));
  }
  const outgoing = range(size).map((to) =>
    kind === 'gather' && to !== root ? undefined : objects[hasValueForEach ? to : 0],
  );
  const send = sends ? slotsOf(objects) : undefined;
  const recv = kind === 'broadcast' && send ? send : new Uint8Array(received * SLOT_BYTES);
  const call = newCall(comm, cached, send, received > 0 ? recv : undefined, options);
  call.objects = new ObjectTransfer(comm, name, outgoing, recv, finish);
  call.objects.senders = kind === 'broadcast' || kind === 'scatter' ? [root] : range(received);
  call.objects.refusal = refusal;
  return call;
}

export function sendObjectCall(comm: HostComm, value: unknown, peer: number, options: AnyOptions): Call {
  const name = 'sendObject';
  checkObjectCall(comm, name, options, PEER_OPTIONS);
  const root = peerArgument(comm, name, 'send', peer);
  const object = serialiseObject(name, 'value', value);
  const call = transferCall(comm, { kind: 'send', dtype: 'uint8', root, objectCall: name }, slotsOf([object]), options);
  const outgoing = range(comm.size).map((to) => (to === root ? object : undefined));
  call.objects = new ObjectTransfer(comm, name, outgoing, new Uint8Array(0), ignore);
  return call;
}

export function recvObjectCall(comm: HostComm, peer: number | 'any', options: AnyOptions): Call {
  const name = 'recvObject';
  checkObjectCall(comm, name, options, PEER_OPTIONS);
  const root = peerArgument(comm, name, 'recv', peer);
  const slot = new Uint8Array(SLOT_BYTES);
  const call = transferCall(comm, { kind: 'recv', dtype: 'uint8', root, objectCall: name }, slot, options);
  call.objects = new ObjectTransfer(comm, name, [], slot, ([value], [sender]) => ({ value, peer: sender }));
  call.objects.senders = [root];
  return call;
}
