// Reads a census: who waits for whom.
import { ascending } from '@hccl/base';
import { type Answer, type CallId, callKey, channelKey } from '../membership/messages.js';

export type Answers = ReadonlyMap<number, Answer>;

const waitsOf = (answers: Answers, rank: number): number[] =>
  answers.get(rank)?.stalls.flatMap(({ awaited }) => awaited) ?? [];

function hasStarted(answer: Answer | undefined, call: CallId): boolean {
  const channel = answer?.channels.find((each) => channelKey(each) === channelKey(call));
  return channel?.runs.some(([first, last]) => first <= call.seq && call.seq <= last) ?? false;
}

/** Ranks that wait in a call which no absent rank holds up. Only a slow or cut link can be keeping it from its end. */
export function heldByLinks(answers: Answers): Set<number> {
  const stalls = [...answers.values()].flatMap(({ rank, stalls }) => stalls.map((stall) => ({ rank, ...stall })));
  const blocked = new Set<string>();
  for (const { rank, call, awaited } of stalls) {
    const isAbsent = (peer: number): boolean => peer === rank || !hasStarted(answers.get(peer), call);
    if (!blocked.has(callKey(call)) && awaited.some(isAbsent)) blocked.add(callKey(call));
  }
  return new Set(stalls.filter(({ call }) => !blocked.has(callKey(call))).map(({ rank }) => rank));
}

/** The ranks themselves and all that they wait for, directly or not. */
export function reachable(answers: Answers, from: readonly number[]): number[] {
  const seen = new Set(from);
  for (const rank of seen) for (const next of waitsOf(answers, rank)) seen.add(next);
  return ascending(seen);
}

/** Those at the end of the chains of waiting: they wait for nobody, or did not answer. */
export const culprits = (answers: Answers, from: readonly number[]): number[] =>
  reachable(answers, from).filter((rank) => waitsOf(answers, rank).length === 0);

/** A cycle of waiting that `from` leads into, in order. Every rank on the way must wait for someone. */
export function cycleFrom(answers: Answers, from: number): number[] {
  const path = [from];
  for (;;) {
    const [next] = waitsOf(answers, path.at(-1)!);
    if (path.includes(next)) return path.slice(path.indexOf(next));
    path.push(next);
  }
}

/** Ranks that wait only for each other, and whose hosts will never make another call. */
export function deadlocked(answers: Answers): number[] {
  const held = heldByLinks(answers);
  const stuck = new Set(
    [...answers.values()]
      .filter(({ rank, idle, moving, stalls }) => idle && !moving && stalls.length > 0 && !held.has(rank))
      .map((each) => each.rank),
  );
  for (let size = -1; size !== stuck.size;) {
    size = stuck.size;
    for (const rank of stuck) if (waitsOf(answers, rank).some((next) => !stuck.has(next))) stuck.delete(rank);
  }
  return ascending(stuck);
}
