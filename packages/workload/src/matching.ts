// Matches the actions that programs do together, and puts all in an order in which they can run.
import type { Source } from '@hccl/files';
import { getOrInsert } from '@hccl/base';
import type { Action, Program } from './program.js';
import type { WorkloadOp } from './workload-schema.js';
import { titleOfOp } from './workload.js';

/** One program's share in a matched call. */
export interface Participant {
  program: Program;
  action: Action;
  /** The calls that this program waits for first. */
  needs: Set<MatchedCall>;
}

/** The actions whose envelopes match, or one action that has no envelope. */
export interface MatchedCall {
  participants: Participant[];
  waiters: Set<MatchedCall>;
  /** The calls that the participants need, and that have no place in the order yet. */
  unmet: Set<MatchedCall>;
  /** Set if a rank goes on without the call, which then cannot stay in that rank's stream. */
  isDetached: boolean;
  isPlaced: boolean;
}

const MAX_PLACES_SHOWN = 4;

/** For actions that have an envelope, and so are single ops. */
export function describeCall(actions: Action[]): string {
  const places = actions.slice(0, MAX_PLACES_SHOWN).map(({ place }) => place);
  return `the ${titleOfOp(actions[0].op as WorkloadOp)} at ${places.join(' and ')}`;
}

export const actionsOf = ({ participants }: MatchedCall): Action[] => participants.map(({ action }) => action);

function link(needed: MatchedCall, waiter: MatchedCall, participant: Participant): void {
  participant.needs.add(needed);
  if (needed.isPlaced) return;
  waiter.unmet.add(needed);
  needed.waiters.add(waiter);
}

function matchedCallsOf(programs: Program[]): MatchedCall[] {
  const all: MatchedCall[] = [];
  const byContext = new Map<string, MatchedCall[]>();
  const create = (): MatchedCall => {
    all.push({ participants: [], waiters: new Set(), unmet: new Set(), isDetached: false, isPlaced: false });
    return all.at(-1)!;
  };
  for (const program of programs) {
    const own: MatchedCall[] = [];
    const counts = new Map<string, number>();
    const next = (context: string): MatchedCall => {
      const count = counts.get(context) ?? 0;
      counts.set(context, count + 1);
      return (getOrInsert(byContext, context, () => [])[count] ??= create());
    };
    for (const action of program.actions) {
      const call = action.envelope ? next(action.envelope.context) : create();
      const participant: Participant = { program, action, needs: new Set() };
      call.participants.push(participant);
      for (const index of action.after) link(own[index], call, participant);
      own.push(call);
    }
  }
  return all;
}

/** Each call of the cycle waits for the next. */
function cycleFrom(start: MatchedCall): MatchedCall[] {
  const path = new Set<MatchedCall>();
  let at = start;
  while (!path.has(at)) {
    path.add(at);
    [at] = at.unmet;
  }
  return [...path].slice([...path].indexOf(at));
}

/** Lets the sender of an eager send go on without it, which breaks a cycle. Gives what that has set free, if it could. */
function detachSendIn(cycle: MatchedCall[]): MatchedCall[] | undefined {
  for (const [i, waiter] of cycle.entries()) {
    const send = cycle[(i + 1) % cycle.length];
    const sender = send.participants.find(({ action }) => action.envelope?.isEager);
    const participant = waiter.participants.find(
      ({ program, needs }) => program === sender?.program && needs.has(send),
    );
    if (!participant) continue;
    send.isDetached = true;
    participant.needs.delete(send);
    if (!waiter.participants.some(({ needs }) => needs.has(send))) waiter.unmet.delete(send);
    for (const earlier of sender!.needs) link(earlier, waiter, participant);
    return waiter.unmet.size === 0 ? [waiter] : [];
  }
  return undefined;
}

function describeDeadlock(cycle: MatchedCall[]): string {
  const calls = cycle.filter(({ participants }) => participants.length > 1).slice(0, MAX_PLACES_SHOWN);
  const names = calls.map((each) => describeCall(actionsOf(each)));
  return `it would deadlock: ${names.join(' waits for ')}, which in turn waits for the first`;
}

/** Gives the matched calls in levels. A call needs only calls of earlier levels. */
export function matchPrograms(source: Source, programs: Program[]): MatchedCall[][] {
  const all = matchedCallsOf(programs);
  for (const call of all) {
    const [{ action }] = call.participants;
    const missing = (action.envelope?.participants ?? 1) - call.participants.length;
    if (missing > 0) throw source.refuse(`it would deadlock: a peer never makes ${describeCall(actionsOf(call))}`);
  }
  const levels: MatchedCall[][] = [];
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
    level = level.flatMap((call) => {
      const freed = [...call.waiters].filter(({ unmet }) => unmet.delete(call) && unmet.size === 0);
      left.delete(call);
      call.isPlaced = true;
      return freed;
    });
  }
  return levels;
}
