// A schedule as people read it: each send together with the receive that takes it.
import { getOrInsert, largest, Queue, range } from '@hccl/base';
import type { Schedule, Transfer } from './schedule.js';
import { countOf, type Slices } from './slices.js';

/** One end of a move. */
export interface End {
  step: number;
  transfer: Transfer;
}

/** In a flawed schedule, either end may be missing. */
export interface Move {
  from: number;
  to: number;
  slices: Slices;
  bytes: number;
  reduce: boolean;
  send: End | undefined;
  receive: End | undefined;
}

/** By the sender's step or, with `rank`, only that rank's, by its own step. */
export function movesOf({ problem, steps }: Schedule, rank?: number): Move[][] {
  const moves: Move[] = [];
  const unreceived = new Map<string, Queue<Move>>();
  const queueOf = (from: number, to: number): Queue<Move> =>
    getOrInsert(unreceived, `${from} ${to}`, () => new Queue());
  const add = (from: number, to: number, { slices }: Transfer, send?: End): Move => {
    const bytes = countOf(slices) * problem.elementBytes;
    moves.push({ from, to, slices, bytes, reduce: false, send, receive: undefined });
    return moves.at(-1)!;
  };
  const ends = steps.map((own) =>
    own.flatMap(({ transfers }, step) => transfers.map((transfer) => ({ step, transfer }))),
  );
  ends.forEach((own, from) => {
    for (const end of own) {
      const { action, peer } = end.transfer;
      if (action === 'send') queueOf(from, peer).push(add(from, peer, end.transfer, end));
    }
  });
  ends.forEach((own, to) => {
    for (const end of own) {
      const { action, peer } = end.transfer;
      if (action === 'send') continue;
      const move = queueOf(peer, to).shift() ?? add(peer, to, end.transfer);
      move.receive = end;
      move.reduce = action !== 'recv';
    }
  });

  const byStep = range(largest(steps.map(({ length }) => length))).map((): Move[] => []);
  for (const move of moves) {
    const ownEnd = move.from === rank ? move.send : move.to === rank ? move.receive : undefined;
    const end = rank === undefined ? (move.send ?? move.receive) : ownEnd;
    if (end) byStep[end.step].push(move);
  }
  return byStep;
}
