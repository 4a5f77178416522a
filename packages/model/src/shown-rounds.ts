// The schedules of one call, as `hccl show` presents them.
import { badArgument, getOrInsert, range, sum } from '@hccl/base';
import type { ResolvedCall } from '@hccl/planner';
import { examine, type Flaw, type Move, movesOf, roundCountOf, roundOf, type Schedule } from '@hccl/schedule';

const MAX_ROUNDS = 1024;
const MAX_MOVES = 500_000;

/** Rounds that follow each other, and have one schedule. */
export interface Rounds {
  first: number;
  count: number;
  schedule: Schedule;
  flaw: Flaw | undefined;
  /** By step. */
  moves: Move[][];
}

export interface Shown extends ResolvedCall {
  /** The name that was asked for, such as `auto`. */
  requested: string;
  /** Set if only this rank's moves are shown. */
  rank: number | undefined;
  rounds: Rounds[];
  /** That of the first round that has one. */
  flaw: Flaw | undefined;
}

export function shownOf(
  call: ResolvedCall,
  { requested, rank, isPlugin }: Pick<Shown, 'requested' | 'rank'> & { isPlugin: boolean },
): Shown {
  const { algorithm, problem, perRound } = call;
  const total = roundCountOf(problem.counts, perRound);
  if (total > MAX_ROUNDS)
    throw badArgument(
      `this call takes ${total} rounds, and the limit for showing one is ${MAX_ROUNDS}; give fewer --bytes`,
    );
  // Counts only fall from round to round, so equal ones are neighbours.
  const byCounts = new Map<string, Rounds>();
  let moveCount = 0;
  for (const first of range(total)) {
    const round = roundOf(problem, first, perRound);
    const alike = getOrInsert(byCounts, String(round.counts), () => {
      const { schedule, flaw } = examine(algorithm, round, isPlugin);
      return { first, count: 0, schedule, flaw, moves: movesOf(schedule, rank) };
    });
    alike.count++;
    moveCount += sum(alike.moves.map(({ length }) => length));
    if (moveCount > MAX_MOVES)
      throw badArgument(`this call has over ${MAX_MOVES} transfers, which is the limit; give --rank, or fewer --bytes`);
  }
  const rounds = [...byCounts.values()];
  return { ...call, requested, rank, rounds, flaw: rounds.find(({ flaw }) => flaw)?.flaw };
}

export const isAtFault = ({ send, receive }: Move, flaw: Flaw | undefined): boolean =>
  flaw?.sites.some(({ transfer }) => transfer && (transfer === send?.transfer || transfer === receive?.transfer)) ??
  false;
