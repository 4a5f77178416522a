// Matches the actions that programs do together, and puts all in an order in which they can run.
import type { Source } from '@hccl/files';
import { getOrInsert } from '@hccl/base';
import type { Action, Program } from './program.js';
import { titleOfOp } from './workload.js';

/** One program's share in an occasion. */
export interface Party {
  program: Program;
  action: Action;
  /** The occasions that this program has it wait for. */
  needs: Set<Occasion>;
}

/** One action, or all those of a meeting. */
export interface Occasion {
  parties: Party[];
  waiters: Set<Occasion>;
  /** Of those that its parties need, the ones that have no place in the order yet. */
  unmet: Set<Occasion>;
  /** Set if a rank goes on without it, so that it cannot stay in that rank's stream. */
  isDetached: boolean;
  isPlaced: boolean;
}

const MAX_PLACES_SHOWN = 4;

const placesOf = ({ parties }: Occasion): string =>
  parties
    .slice(0, MAX_PLACES_SHOWN)
    .map(({ action }) => action.place)
    .join(' and ');

function link(needed: Occasion, waiter: Occasion, party: Party): void {
  party.needs.add(needed);
  if (needed.isPlaced) return;
  waiter.unmet.add(needed);
  needed.waiters.add(waiter);
}

function occasionsOf(programs: Program[]): Occasion[] {
  const all: Occasion[] = [];
  const byChannel = new Map<string, Occasion[]>();
  const create = (): Occasion => {
    all.push({ parties: [], waiters: new Set(), unmet: new Set(), isDetached: false, isPlaced: false });
    return all.at(-1)!;
  };
  for (const program of programs) {
    const own: Occasion[] = [];
    const counts = new Map<string, number>();
    const next = (channel: string): Occasion => {
      const count = counts.get(channel) ?? 0;
      counts.set(channel, count + 1);
      return (getOrInsert(byChannel, channel, () => [])[count] ??= create());
    };
    for (const action of program.actions) {
      const occasion = action.meeting ? next(action.meeting.channel) : create();
      const party: Party = { program, action, needs: new Set() };
      occasion.parties.push(party);
      for (const index of action.after) link(own[index], occasion, party);
      own.push(occasion);
    }
  }
  return all;
}

/** Each occasion of the cycle waits for the next. */
function cycleFrom(start: Occasion): Occasion[] {
  const path = new Set<Occasion>();
  let at = start;
  while (!path.has(at)) {
    path.add(at);
    [at] = at.unmet;
  }
  return [...path].slice([...path].indexOf(at));
}

/** Lets the sender of an eager send go on without it, which breaks a cycle. Gives what that has set free, if it could. */
function detachSendIn(cycle: Occasion[]): Occasion[] | undefined {
  for (const [i, waiter] of cycle.entries()) {
    const send = cycle[(i + 1) % cycle.length];
    const sender = send.parties.find(({ action }) => action.meeting?.isEager);
    const party = waiter.parties.find(({ program, needs }) => program === sender?.program && needs.has(send));
    if (!party) continue;
    send.isDetached = true;
    party.needs.delete(send);
    if (!waiter.parties.some(({ needs }) => needs.has(send))) waiter.unmet.delete(send);
    for (const earlier of sender!.needs) link(earlier, waiter, party);
    return waiter.unmet.size === 0 ? [waiter] : [];
  }
  return undefined;
}

function describeDeadlock(cycle: Occasion[]): string {
  const calls = cycle.filter(({ parties }) => parties.length > 1).slice(0, MAX_PLACES_SHOWN);
  const names = calls.map((each) => `the ${titleOfOp(each.parties[0].action.op)} at ${placesOf(each)}`);
  return `it would deadlock: ${names.join(' waits for ')}, which in turn waits for the first`;
}

/** Gives them in levels. Each needs only those of earlier levels. */
export function matchPrograms(source: Source, programs: Program[]): Occasion[][] {
  const all = occasionsOf(programs);
  for (const occasion of all) {
    const [{ action }] = occasion.parties;
    const missing = (action.meeting?.parties ?? 1) - occasion.parties.length;
    if (missing > 0)
      throw source.refuse(`it would deadlock: a peer never makes the ${titleOfOp(action.op)} at ${placesOf(occasion)}`);
  }
  const levels: Occasion[][] = [];
  const left = new Set(all);
  let level = all.filter(({ unmet }) => unmet.size === 0);
  while (left.size > 0) {
    if (level.length === 0) {
      const cycle = cycleFrom(left.values().next().value!);
      const freed = detachSendIn(cycle);
      if (!freed) throw source.refuse(describeDeadlock(cycle));
      level = freed;
      continue;
    }
    levels.push(level);
    level = level.flatMap((occasion) => {
      const freed = [...occasion.waiters].filter(({ unmet }) => unmet.delete(occasion) && unmet.size === 0);
      left.delete(occasion);
      occasion.isPlaced = true;
      return freed;
    });
  }
  return levels;
}
