// The ops of a workload that make the same calls are one kind. Advice weighs each kind by the time that it takes.
import { getOrInsert } from '@hccl/base';
import type { Crowding, Resource } from '@hccl/fabric';
import type { PlacedCall } from '../simulation/call-shapes.js';
import type { CallTable, OpCalls } from '../simulation/call-table.js';
import { crowdingOf, type LinkUser, settleShares } from '../simulation/sharing.js';

export const slowestOf = ({ calls }: OpCalls): PlacedCall =>
  calls.reduce((slowest, call) => (call.shape.aloneMs() > slowest.shape.aloneMs() ? call : slowest));

export const weightOf = (kind: OpCalls): number => kind.count * slowestOf(kind).shape.aloneMs();

/** What one of an op's calls finds of the others. */
export function crowdingAmong(calls: PlacedCall[], subject: PlacedCall): Crowding {
  const sharers = calls.map((call) => ({ call, boundMs: call.shape.aloneMs() }));
  const users = new Map<Resource, LinkUser[]>();
  for (const sharer of sharers)
    for (const load of sharer.call.loads) getOrInsert(users, load.resource, () => []).push({ sharer, load });
  const usersOf = (resource: Resource): LinkUser[] => users.get(resource)!;
  settleShares(sharers, usersOf);
  return crowdingOf(sharers[calls.indexOf(subject)], usersOf).crowding;
}

/** The kinds that run an algorithm, and take any time. */
export const collectiveKinds = ({ distinct }: CallTable): OpCalls[] =>
  distinct.filter((kind) => slowestOf(kind).shape.collective && weightOf(kind) > 0);

export const heaviestOf = (kinds: OpCalls[]): OpCalls =>
  kinds.reduce((most, kind) => (weightOf(kind) > weightOf(most) ? kind : most));
