import { expect, test } from 'vitest';
import { Channel } from '../comms/channel.js';
import { deadlocked } from './wait-graph.js';

/** What a rank tells of the sends from one rank to the other, having made `issued` and not started `queued`. */
function sendsFrom(from, issued, queued = []) {
  const name = { comm: 2, pair: [from, 1 - from] };
  const channel = new Channel(name);
  for (let seq = 1; seq <= issued; seq++) channel.add({}, Infinity).hasStarted = !queued.includes(seq);
  return { ...name, runs: channel.startedRuns };
}

function receivingFifth(rank, sends) {
  const stalls = [{ call: { comm: 2, pair: [1 - rank, rank], seq: 5 }, title: '', awaited: [1 - rank] }];
  return [rank, { rank, idle: true, moving: false, channels: [sends, sendsFrom(1 - rank, 5)], stalls }];
}

test.each([
  ['was sent and has not arrived', 5, [], []],
  ['overtook the third and fourth, and has not arrived', 6, [3, 4, 6], []],
  ['was never sent', 4, [], [0, 1]],
  ['is still queued, though a sixth was sent', 6, [5], [0, 1]],
])('rank 0 awaits the answer to a fifth question that %s', (_, issued, queued, expected) => {
  const answers = new Map([receivingFifth(0, sendsFrom(0, issued, queued)), receivingFifth(1, sendsFrom(1, 4))]);
  expect(deadlocked(answers)).toEqual(expected);
});
