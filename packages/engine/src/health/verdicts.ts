// Words the errors that a census can end with. These are pure functions of the answers.
import { ascending, nameRanks, ranksHave, seconds } from '@hccl/base';
import type { Signature } from '@hccl/device';
import type { CallRecord } from '../comms/call-record.js';
import type { PossibleReceive } from '../comms/wildcards.js';
import { disagreement, mismatchError } from '../membership/disagreement.js';
import type { FatalError } from '../membership/fault.js';
import { type Answers, culprits, cycleFrom, heldByLinks, reachable } from './wait-graph.js';

const DEADLOCK_ADVICE =
  'Check that peers and tags agree, and start sends and receives together, as in one batchSendRecv, before awaiting any';

/** Who keeps a call from its end, and how. */
export interface HoldUp {
  ranks: number[];
  cause: string;
  /** A rank that leads into a cycle of waiting, if that is all there is to it. */
  cycleAt: number | undefined;
}

export function mismatchIn(call: CallRecord, answers: Answers): FatalError | undefined {
  const { members, pair } = call.channel;
  const signatures = new Map<number, Signature>();
  for (const rank of members) {
    const signature = answers.get(rank)?.signature;
    if (signature) signatures.set(rank, signature);
  }
  const error = disagreement(call.place, signatures);
  // A sender may have made so many calls since that it no longer has this one on record.
  return error ?? (pair ? mismatchError(`ranks disagree on ${call.title}`, members) : undefined);
}

export function describeCycle(answers: Answers, cycle: number[]): string {
  const waits = cycle.map((rank, i) => {
    const next = cycle[(i + 1) % cycle.length];
    return `rank ${rank} waits for rank ${next} in ${answers.get(rank)!.stalls[0].title}`;
  });
  return waits.join(', and ');
}

export function deadlockError(answers: Answers, from: number): FatalError {
  const cycle = cycleFrom(answers, from);
  const message = `deadlock: ${describeCycle(answers, cycle)}. ${DEADLOCK_ADVICE}`;
  return { code: 'HCCL_E_PARA', diagnostic: null, message, ranks: ascending(cycle) };
}

/** For a call of these members that waits for `awaited`. Undefined if all have made it, and it is only slow. */
export function holdUpOf(members: readonly number[], awaited: number[], answers: Answers): HoldUp | undefined {
  const absent = members.filter((rank) => !answers.get(rank)?.started);
  if (absent.length === 0) {
    if (reachable(answers, awaited).some((rank) => answers.get(rank)?.moving)) return undefined;
    return {
      ranks: ascending(awaited),
      cause: `${ranksHave(awaited)} made it, but no data has come`,
      cycleAt: undefined,
    };
  }

  // An absent rank may itself be waiting for another, in some other call.
  const chainEnds = culprits(answers, absent);
  const ranks = chainEnds.length > 0 ? chainEnds : absent;
  const state = ranks.some((rank) => absent.includes(rank)) ? 'not made it' : 'stalled elsewhere';
  const heldUp = absent.filter((rank) => !ranks.includes(rank));
  const effect = heldUp.length > 0 ? `, which holds up ${nameRanks(heldUp)}` : '';
  const held = heldByLinks(answers);
  const isCycle = chainEnds.length === 0 && !reachable(answers, absent).some((rank) => held.has(rank));
  return { ranks, cause: `${ranksHave(ranks)} ${state}${effect}`, cycleAt: isCycle ? absent[0] : undefined };
}

export function holdUpOfWildcard({ siblings }: PossibleReceive): HoldUp {
  const ranks = ascending([...siblings].flatMap((call) => call.awaited()));
  return { ranks, cause: `${ranksHave(ranks)} sent nothing that matches it`, cycleAt: undefined };
}

export function timeoutError({ title, timeoutMs }: CallRecord, { ranks, cause }: HoldUp): FatalError {
  const message = `${title} timed out after ${seconds(timeoutMs)} (HCCL_EXEC_TIMEOUT, or the call's timeoutMs): ${cause}`;
  return { code: 'HCCL_E_TIMEOUT', diagnostic: 'EI0002', message, ranks };
}
