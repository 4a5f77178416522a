// How calls that run at the same time share links. Each link serves its calls by turns, and what one does not use goes
// to the others. A call then finds each class of link slower by some factor, and its own schedule says what that costs it.
import { getOrInsert, sum } from '@hccl/base';
import { type Crowding, type NetworkLink } from '@hccl/fabric';
import type { PlacedCall } from './call-shapes.js';
import type { CallLoad } from './loads.js';

/** A call that is under way, as its links see it. */
export interface Sharer {
  readonly call: PlacedCall;
  /** The least time that the whole call could take with the shares that it has now. */
  boundMs: number;
}

export interface LinkUser {
  sharer: Sharer;
  load: CallLoad;
}

/** Gives all the calls on a link. */
export type UsersOf = (link: NetworkLink) => readonly LinkUser[];

/** Shares depend on each other, and settle within a few passes. */
const PASSES = 3;
/** Crowding is rounded to this many steps for each doubling, so that few predictions serve for all. */
const STEPS_PER_DOUBLING = 4;

const utilisationOf = ({ sharer, load }: LinkUser): number => load.ms / sharer.boundMs;

/** The share of a link's time that one call can have, by max-min fairness among the turns. */
function fairShare(sharer: Sharer, turns: number, users: readonly LinkUser[]): number {
  const perTurn = (user: LinkUser): number => utilisationOf(user) / user.load.turns;
  const others = users.filter((user) => user.sharer !== sharer).sort((a, b) => perTurn(a) - perTurn(b));
  let free = 1;
  let turnsLeft = turns + sum(others.map(({ load }) => load.turns));
  for (const user of others) {
    if (perTurn(user) >= free / turnsLeft) break;
    free -= utilisationOf(user);
    turnsLeft -= user.load.turns;
  }
  return (turns * free) / turnsLeft;
}

function boundOf(sharer: Sharer, usersOf: UsersOf): number {
  let boundMs = sharer.call.shape.aloneMs();
  for (const { link, ms, turns } of sharer.call.loads) {
    const users = usersOf(link);
    if (users.length > 1) boundMs = Math.max(boundMs, ms / fairShare(sharer, turns, users));
  }
  return boundMs;
}

/** All get their new bounds at once, so that calls which are alike stay so. */
export function settleShares(sharers: readonly Sharer[], usersOf: UsersOf): void {
  for (let pass = 0; pass < PASSES; pass++) {
    const bounds = sharers.map((sharer) => boundOf(sharer, usersOf));
    if (sharers.every(({ boundMs }, i) => boundMs === bounds[i])) return;
    sharers.forEach((sharer, i) => (sharer.boundMs = bounds[i]));
  }
}

function roundedFactor(factor: number): number {
  const step = 2 ** Math.floor(Math.log2(factor)) / STEPS_PER_DOUBLING;
  return Math.round(factor / step) * step;
}

export interface Crowded {
  /** Without the classes that others hardly use. */
  crowding: Crowding;
  /** By how much the rounding of those factors is to be corrected. */
  correction: number;
}

/** Calls in a training step come in bursts, and the same ones together, so those on one link are taken to collide. */
export function crowdingOf(sharer: Sharer, usersOf: UsersOf): Crowded {
  const peaks = new Map<string, { aloneMs: number; crowdedMs: number }>();
  for (const { link, ms, turns } of sharer.call.loads) {
    let crowdedMs = ms;
    for (const user of usersOf(link))
      if (user.sharer !== sharer)
        crowdedMs += Math.min((ms * user.load.turns) / turns, utilisationOf(user) * sharer.boundMs);
    const peak = getOrInsert(peaks, link.role, () => ({ aloneMs: 0, crowdedMs: 0 }));
    peak.aloneMs = Math.max(peak.aloneMs, ms);
    peak.crowdedMs = Math.max(peak.crowdedMs, crowdedMs);
  }
  const crowding: Crowding = {};
  let roundedMs = sharer.call.shape.aloneMs();
  let exactMs = roundedMs;
  for (const [name, { aloneMs, crowdedMs }] of peaks) {
    const factor = roundedFactor(crowdedMs / aloneMs);
    if (factor > 1) crowding[name] = factor;
    roundedMs = Math.max(roundedMs, factor * aloneMs);
    exactMs = Math.max(exactMs, crowdedMs);
  }
  return { crowding, correction: exactMs / roundedMs };
}

/** How long the whole call would take if the others stayed as they are. */
export function crowdedMsOf(sharer: Sharer, usersOf: UsersOf): number {
  const { shape } = sharer.call;
  const { crowding, correction } = crowdingOf(sharer, usersOf);
  const slowdown = Object.keys(crowding).length > 0 ? shape.slowdown(crowding) : 1;
  return Math.max(sharer.boundMs, shape.aloneMs() * slowdown * correction);
}
