// Queues the calls of a group. They run side by side on branches of their streams, so that none blocks another, except
// that a call waits for each earlier one with which it shares memory.
import { badArgument, groupBy, largest } from '@hccl/base';
import type { Stream } from '@hccl/device';
import type { Call } from '../calls/call.js';
import { conflictsAmong } from '../calls/conflicts.js';
import { queueCall } from '../calls/queue-call.js';
import { type Lane, type Unit, unitsOf } from './fusion.js';
import { QueuedBundle } from './queued-bundle.js';
import { Snapshot } from './snapshot.js';

type Prepared = Map<Unit, QueuedBundle | Snapshot>;

/** A send that has lost its buffer gets no snapshot, and fails when it is staged. */
const isSoundSend = ({ cached, plainSend }: Call): boolean =>
  cached.spec.kind === 'send' && plainSend?.isIntact !== false;

/** Takes all the memory that the group needs, or throws and takes none. */
function prepare(calls: readonly Call[], units: Unit[], needed: Set<number>): Prepared {
  const prepared: Prepared = new Map();
  try {
    for (const unit of new Set(units)) {
      const [first] = unit.calls;
      if (unit.calls.length > 1) prepared.set(unit, new QueuedBundle(unit.calls.map((index) => calls[index])));
      else if (needed.has(first) && isSoundSend(calls[first])) prepared.set(unit, new Snapshot(calls[first]));
    }
    return prepared;
  } catch (error) {
    for (const each of prepared.values()) each.release();
    throw error;
  }
}

/** The stream for each lane. Lanes that share a stream each get a branch of it. */
function streamsOf(calls: readonly Call[], units: Unit[]): Map<Lane, Stream> {
  const streams = new Map(units.map(({ lane }, index) => [lane, calls[index].stream]));
  for (const sharing of groupBy([...streams], ([, stream]) => stream)) {
    if (sharing.length > 1) for (const [lane, stream] of sharing) streams.set(lane, stream.branch());
  }
  return streams;
}

function joinBranches(streams: Iterable<Stream>): void {
  const branches = [...streams].filter((stream) => stream.owner !== stream);
  for (const siblings of groupBy(branches, ({ owner }) => owner)) siblings[0].owner.join(siblings);
}

export function queueGroup(calls: readonly Call[]): void {
  if (calls.some(({ allocations }) => allocations.some((allocation) => allocation?.freed)))
    throw badArgument('group: an array was freed before the group ended');
  const conflicts = conflictsAmong(calls);
  const needed = new Set(conflicts.flat());
  const units = unitsOf(calls);
  const prepared = prepare(calls, units, needed);
  const streams = streamsOf(calls, units);
  /** For each call that another needs, the op to wait for. */
  const opIds: number[] = [];
  calls.forEach((call, index) => {
    const unit = units[index];
    const special = prepared.get(unit);
    const stream = streams.get(unit.lane)!;
    const earlier = conflicts[index];
    const needs = earlier.length > 0 ? earlier.map((each) => opIds[each]) : undefined;
    const earlierCalls = earlier.map((each) => calls[each]);
    if (special instanceof QueuedBundle) {
      special.addPart(index, earlier.length > 0 ? largest(earlier) : -1, earlierCalls);
      if (needs || needed.has(index)) opIds[index] = special.addGate(needs);
      if (index === unit.calls.at(-1)) special.submit(stream);
    } else {
      stream.needs = needs;
      opIds[index] = special ? special.submit(stream) : queueCall(call, stream, earlierCalls);
    }
  });
  joinBranches(streams.values());
}
