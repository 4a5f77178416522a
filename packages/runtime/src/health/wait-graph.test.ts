import { expect, test } from 'vitest';
import { deadlocked } from './wait-graph.js';

const transfer = (from, to, seq) => ({ comm: 2, pair: [from, to], seq });
const receiving = (rank, call, unstarted) => [
  rank,
  { rank, idle: true, moving: false, unstarted, stalls: [{ call, title: '', awaited: [call.pair[0]] }] },
];

test.each([
  ['was sent and has not arrived', 6, []],
  ['was never sent', 5, [0, 1]],
])('rank 0 awaits the answer to a fifth question that %s', (_, firstUnsent, expected) => {
  const answers = new Map([
    receiving(0, transfer(1, 0, 5), [transfer(0, 1, firstUnsent), transfer(1, 0, 6)]),
    receiving(1, transfer(0, 1, 5), [transfer(0, 1, 6), transfer(1, 0, 5)]),
  ]);
  expect(deadlocked(answers)).toEqual(expected);
});
