// Puts the profiles of a job's ranks together, since a call's size, and who sent to whom, may show only on a peer.
import { getOrInsert, largest } from '@hccl/base';
import { isDriverKernel, operatorOf, type Operator } from './call-names.js';
import type { ProfiledCall } from './device-work.js';
import { Groups, type Group } from './groups.js';
import type { Profile } from './profile.js';
import { countedBytesOf, movedBytesOf } from './sizes.js';

/** One rank's share in a collective, or in what passed between it and one peer. */
export interface Share {
  profile: Profile;
  call: ProfiledCall;
  operator: Operator | undefined;
  group: Group;
  /** Of a send, a receive or a batch of those: the peer's place in the group, if the profile shows it. */
  peer?: number;
  /** The shares of all its ranks that were profiled, with this one. */
  matched: Share[];
}

/** A collective, a send or a receive. */
export interface Sized {
  operator: Exclude<Operator, 'batch'>;
  bytes: number;
}

export interface Job {
  profiles: Profile[];
  groups: Groups;
  /** In the order of their starts. Calls in groups of one are left out. */
  shares: Map<Profile, Share[]>;
}

export const isPointToPoint = (operator: Operator | undefined): boolean =>
  operator === 'send' || operator === 'recv' || operator === 'batch';

const positionOf = ({ profile, call, group }: Omit<Share, 'matched'>): number | undefined =>
  group.members?.indexOf(profile.rank) ?? call.position;

function peersOf(share: Omit<Share, 'matched'>): (number | undefined)[] {
  const { profile, call, operator, group } = share;
  if (!isPointToPoint(operator)) return [undefined];
  if (group.size === 2) return [1 - positionOf(share)!];
  const peers = [...(call.links?.keys() ?? [])];
  // The summaries may have only the peers of all the group's calls together.
  const isKnown = peers.length === 1 || (peers.length > 1 && operator === 'batch' && profile.isTimeline);
  return isKnown ? peers : [undefined];
}

export function jobOf(given: Profile[], clusterRanks: number | undefined): Job {
  const profiles = given.map((profile) => ({
    ...profile,
    calls: profile.calls.filter((call) => !isDriverKernel(call)),
  }));
  const groups = new Groups(profiles, clusterRanks);
  const byContext = new Map<string, Share[][]>();
  const sharesOf = (profile: Profile): Share[] => {
    const counts = new Map<string, number>();
    return profile.calls.flatMap((call) => {
      const base = { profile, call, operator: operatorOf(call), group: groups.of(call) };
      if (base.group.size === 1) return [];
      return peersOf(base).map((peer) => {
        const pair = isPointToPoint(base.operator) ? [positionOf(base), peer].sort() : [];
        const context = `${base.group.key} ${pair}`;
        const count = counts.get(context) ?? 0;
        counts.set(context, count + 1);
        const matched = (getOrInsert(byContext, context, () => [])[count] ??= []);
        matched.push({ ...base, peer, matched });
        return matched.at(-1)!;
      });
    });
  };
  return { profiles, groups, shares: new Map(profiles.map((profile) => [profile, sharesOf(profile)])) };
}

export const isOverRdma = ({ call, peer }: Share): boolean =>
  call.links?.get(peer!)?.isRdma ?? call.traffic?.hasRdma ?? false;

/** What the rank itself moved between it and its peer. */
const bytesWithPeer = ({ call, peer }: Share): number => call.links?.get(peer!)?.bytes ?? call.traffic?.bytes ?? 0;

/** HCCL reports the count of a batch's first item and no directions, so those come from the transfers on both ends. */
function batchOf(share: Share): Sized[] | undefined {
  if (share.matched.length < 2) return undefined;
  const moved = share.matched.flatMap((end): Sized[] => {
    const bytes = bytesWithPeer(end);
    return bytes > 0 ? [{ operator: isOverRdma(end) === (end === share) ? 'send' : 'recv', bytes }] : [];
  });
  if (moved.length > 0) return moved;
  const bytes = largest(share.matched.map(({ call }) => countedBytesOf(call, 'batch', 2) ?? 0));
  return bytes > 0 ? (['send', 'recv'] as const).map((operator) => ({ operator, bytes })) : undefined;
}

/** Undefined if the profiles do not tell. */
export function sizedOf(share: Share): Sized[] | undefined {
  const { call, operator, group, matched } = share;
  if (operator === 'batch') return batchOf(share);
  const ranks = isPointToPoint(operator) ? 2 : group.size;
  if (!operator || !ranks) return undefined;
  const moved = (): number | undefined => {
    if (isPointToPoint(operator)) return largest(matched.map(bytesWithPeer)) || undefined;
    const all = matched.flatMap((each) => each.call.traffic ?? []);
    return call.traffic && movedBytesOf(call.traffic, all, operator, ranks);
  };
  const bytes = countedBytesOf(call, operator, ranks) ?? moved();
  return bytes === undefined ? undefined : [{ operator, bytes }];
}
