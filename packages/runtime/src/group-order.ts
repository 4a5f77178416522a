// Queues the calls of a group. They run side by side on branches of their streams, so that none blocks another, except
// that a call waits for each earlier one with which it shares memory.
import { badArgument, groupBy } from '@hccl/base';
import type { Stream } from '@hccl/device';
import { BundleWork } from './bundle-work.js';
import { submit } from './call-work.js';
import { conflictsAmong } from './conflicts.js';
import { type Lane, type Unit, unitsOf } from './fusion.js';
import type { Request } from './requests.js';
import { Snapshot } from './snapshot.js';

/** A send that has lost its buffer fails when it is staged. */
const isSoundSend = ({ known, plainSend }: Request): boolean =>
  known.spec.kind === 'send' && plainSend?.isIntact !== false;

/** Takes all the memory that the group needs, or throws and takes none. */
function prepare(requests: readonly Request[], units: Unit[], needed: Set<number>): Map<Unit, BundleWork | Snapshot> {
  const prepared = new Map<Unit, BundleWork | Snapshot>();
  try {
    for (const unit of new Set(units)) {
      const [index] = unit.calls;
      const request = requests[index];
      if (unit.calls.length > 1) prepared.set(unit, new BundleWork(unit.calls.map((each) => requests[each])));
      else if (needed.has(index) && isSoundSend(request)) prepared.set(unit, new Snapshot(request));
    }
    return prepared;
  } catch (error) {
    for (const each of prepared.values()) each.release();
    throw error;
  }
}

/** The stream for each lane: a branch, where the lane has its own stream to share with others. */
function branchesOf(requests: readonly Request[], units: Unit[]): Map<Lane, Stream> {
  const lanes = new Map(units.map(({ lane }, index) => [lane, requests[index].stream]));
  return new Map(
    groupBy(lanes, ([, stream]) => stream).flatMap((sharing) =>
      sharing.map(([lane, stream]) => [lane, sharing.length > 1 ? stream.branch() : stream] as const),
    ),
  );
}

export function submitGroup(requests: readonly Request[]): void {
  if (requests.some(({ allocations }) => allocations.some((allocation) => allocation?.freed)))
    throw badArgument('group: an array was freed before the group ended');
  const conflicts = conflictsAmong(requests);
  const needed = new Set(conflicts.flat());
  const units = unitsOf(requests);
  const prepared = prepare(requests, units, needed);
  const branches = branchesOf(requests, units);
  /** For each call that another needs, the op to wait for. */
  const ids: number[] = [];
  requests.forEach((request, index) => {
    const unit = units[index];
    const work = prepared.get(unit);
    const branch = branches.get(unit.lane)!;
    const needs = conflicts[index].length > 0 ? conflicts[index].map((earlier) => ids[earlier]) : undefined;
    if (work instanceof BundleWork) {
      work.addPart(
        index,
        conflicts[index].reduce((last, earlier) => Math.max(last, earlier), -1),
      );
      if (needs || needed.has(index))
        ids[index] = work.addGate(Object.assign(request.member.world.device.createStream(), { needs }));
      if (index === unit.calls.at(-1)) work.submit(branch);
    } else {
      branch.needs = needs;
      ids[index] = work ? work.submit(branch) : submit(request, branch);
    }
  });
  const forks = [...branches.values()].filter((branch) => branch.owner !== branch);
  for (const own of groupBy(forks, (branch) => branch.owner)) own[0].owner.join(own);
}
