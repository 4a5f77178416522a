// The time that each call took once all its ranks had arrived. The profiler's own "Transit Time" is not that: it adds up
// the transfers of one stream only, so it leaves out copies and signals, and is 0 where other streams carry the data.
import { groupBy, type DType } from '@hccl/base';
import { isOverRdma, isPointToPoint, sizedOf, type Job, type Share, type Sized } from './job.js';
import { dtypeOfCall } from './sizes.js';

/** Transfers must fill this much of a call that may hold a wait for a rank that was not profiled. */
const MIN_SHARE_ON_WIRE = 0.6;
const MAX_SHARE_OVERLAPPED = 0.25;
/** Only an A3's pod joins more devices without RDMA. */
const MAX_SERVER_DEVICES = 16;

export interface TimedCall extends Sized {
  timeUs: number;
  dtype: DType;
  algType: string | undefined;
  /** Its ranks, and how its links show them to be seated, as in `2x8`. */
  members: number[] | undefined;
  shape: string | undefined;
}

const durationOf = ({ call }: Share): number => call.end - call.start;

/** Whether all the call's ranks were profiled. */
const isWhole = ({ matched, operator, group }: Share): boolean =>
  matched.length === (isPointToPoint(operator) ? 2 : group.size);

const shortestUsOf = ({ matched }: Share): number => Math.min(...matched.map(durationOf));

/** Undefined if its wait for peers cannot be told from the rest. */
export function ownUsOf(share: Share): number | undefined {
  // The rank that came last waited for nobody.
  if (isWhole(share)) return shortestUsOf(share);
  const times = share.matched.flatMap((each) => {
    const { waitUs = 0, wireUs = 0 } = each.call.traffic ?? {};
    const us = durationOf(each) - waitUs;
    return us > 0 && wireUs >= MIN_SHARE_ON_WIRE * us ? us : [];
  });
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** How long the profiled ranks of a call are known to have waited for the others. */
export const unprofiledWaitUsOf = (share: Share): number =>
  shortestUsOf(share) - (ownUsOf(share) ?? shortestUsOf(share));

/** From the links that one rank used in all its calls in a group. */
function shapeOfGroup(shares: Share[]): string | undefined {
  const { size } = shares[0].group;
  const links = new Map(shares.flatMap(({ call }) => [...(call.links ?? [])]));
  const position = shares.find(({ call }) => call.position !== undefined)?.call.position;
  if (!size || position === undefined || links.size === 0) return undefined;
  const near = [...links].filter(([, { isRdma }]) => !isRdma).map(([peer]) => peer);
  if (near.length === links.size) return size <= MAX_SERVER_DEVICES ? `1x${size}` : undefined;
  const devices = near.length + 1;
  const isOneBlock = near.every((peer) => Math.floor(peer / devices) === Math.floor(position / devices));
  return isOneBlock && size % devices === 0 ? `${size / devices}x${devices}` : undefined;
}

function shapeOfPair({ matched }: Share): string | undefined {
  if (matched.some(isOverRdma)) return '2x1';
  return matched.some(({ call }) => call.traffic?.bytes) ? '1x2' : undefined;
}

/** Those that moved data while another call of the same rank did, and so may have shared a link with it. */
function crowdedIn(shares: Share[]): Share[] {
  const spans = shares
    .map((share) => {
      const { end, traffic } = share.call;
      return { share, start: end - (ownUsOf(share) ?? traffic?.wireUs ?? 0), end };
    })
    .sort((a, b) => a.start - b.start);
  const overlapAfter = (i: number): number =>
    spans[i] && spans[i + 1] ? Math.max(0, Math.min(spans[i].end, spans[i + 1].end) - spans[i + 1].start) : 0;
  return spans
    .filter(({ start, end }, i) => overlapAfter(i - 1) + overlapAfter(i) > MAX_SHARE_OVERLAPPED * (end - start))
    .map(({ share }) => share);
}

/** Why a call gives no time. */
export type Omission = 'size' | 'wait' | 'overlap';

export function timedCallsOf(job: Job): (TimedCall | Omission)[] {
  const byProfile = [...job.shares.values()];
  const crowded = new Set(byProfile.flatMap(crowdedIn));
  const shapes = new Map<string, string | undefined>();
  for (const shares of byProfile.flatMap((own) => groupBy(own, ({ group }) => group.key)))
    shapes.set(shares[0].group.key, shapes.get(shares[0].group.key) ?? shapeOfGroup(shares));
  const firsts = byProfile.flat().filter((share) => share === share.matched[0]);
  return firsts.map((share) => {
    const { profile, call, operator, group, peer, matched } = share;
    const [sized, ...others] = sizedOf(share) ?? [];
    // The ranks of an uneven call each record a size of their own, or only the largest block.
    if (!sized || sized.bytes === 0 || sized.operator.endsWith('V')) return 'size';
    const timeUs = ownUsOf(share);
    if (!timeUs) return 'wait';
    if (others.length > 0 || matched.some((each) => crowded.has(each))) return 'overlap';
    const place = isPointToPoint(operator)
      ? {
          members: group.members && peer !== undefined ? [profile.rank, group.members[peer]] : undefined,
          shape: shapeOfPair(share),
        }
      : { members: group.members, shape: shapes.get(group.key) };
    return { ...sized, ...place, timeUs, dtype: dtypeOfCall(call, sized.bytes), algType: call.algType };
  });
}
