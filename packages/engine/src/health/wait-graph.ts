// Reads the answers to a census as a graph of who waits for whom.
import { ascending } from '@hccl/base';
import { type Answer, type CallId, callKey, channelKey } from '../membership/messages.js';

/** By world rank. */
export type Answers = ReadonlyMap<number, Answer>;

const awaitedBy = (answers: Answers, rank: number): number[] =>
  answers.get(rank)?.stalls.flatMap(({ awaited }) => awaited) ?? [];

function hasStarted(answer: Answer | undefined, call: CallId): boolean {
  const channel = answer?.channels.find((each) => channelKey(each) === channelKey(call));
  return channel?.runs.some(([first, last]) => first <= call.seq && call.seq <= last) ?? false;
}

/** Ranks that wait in a call which no absent rank holds up. Only a slow or cut link can be keeping it from its end. */
export function heldByLinks(answers: Answers): Set<number> {
  const stalls = [...answers.values()].flatMap(({ rank, stalls }) => stalls.map((stall) => ({ rank, ...stall })));
  const heldByAbsence = new Set<string>();
  for (const { rank, call, awaited } of stalls) {
    const isAbsent = (peer: number): boolean => peer === rank || !hasStarted(answers.get(peer), call);
    if (!heldByAbsence.has(callKey(call)) && awaited.some(isAbsent)) heldByAbsence.add(callKey(call));
  }
  return new Set(stalls.filter(({ call }) => !heldByAbsence.has(callKey(call))).map(({ rank }) => rank));
}

/** The ranks themselves and all that they wait for, directly or not. */
export function reachable(answers: Answers, from: readonly number[]): number[] {
  const seen = new Set(from);
  for (const rank of seen) for (const next of awaitedBy(answers, rank)) seen.add(next);
  return ascending(seen);
}

/** The ranks at the end of the chains of waiting: they wait for nobody, or did not answer. */
export const culprits = (answers: Answers, from: readonly number[]): number[] =>
  reachable(answers, from).filter((rank) => awaitedBy(answers, rank).length === 0);

/** A cycle of waiting that `from` leads into, in order. Every rank on the way must wait for someone. */
export function cycleFrom(answers: Answers, from: number): number[] {
  const path = [from];
  for (;;) {
    const [next] = awaitedBy(answers, path.at(-1)!);
    if (path.includes(next)) return path.slice(path.indexOf(next));
    path.push(next);
  }
}

/** Of the candidates, those that have nothing under way and wait only for each other. */
export function waitingInCycles(answers: Answers, isCandidate: (answer: Answer) => boolean): number[] {
  const held = heldByLinks(answers);
  const waiting = [...answers.values()].filter(
    ({ rank, moving, stalls }) => !moving && stalls.length > 0 && !held.has(rank),
  );
  const stuck = new Set(waiting.filter(isCandidate).map(({ rank }) => rank));
  // A rank that waits for one outside the set may yet be freed, and so may those that wait for it.
  for (let size = -1; size !== stuck.size;) {
    size = stuck.size;
    for (const rank of stuck) if (awaitedBy(answers, rank).some((next) => !stuck.has(next))) stuck.delete(rank);
  }
  return ascending(stuck);
}

/** Ranks that wait only for each other, and whose hosts will never make another call. */
export const deadlocked = (answers: Answers): number[] => waitingInCycles(answers, ({ idle }) => idle);
