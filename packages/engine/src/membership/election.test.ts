import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { ignore, range } from '@hccl/base';
import { Elections, hasQuorum } from './election.js';
import { Roster } from './roster.js';

const TIMEOUT_MS = 1000;

/** Ranks whose messages wait in one queue. `isLost(from, to)` drops some. */
function electorate(size, isLost = () => false) {
  const members = range(size);
  const queue = [];
  const ranks = members.map((rank) => {
    const send = (to, message) => queue.push({ from: rank, to, message });
    const peers = Object.assign(new EventEmitter(), { rank, roster: new Roster('', rank, []), send });
    return { peers, elections: new Elections(peers, { expect: ignore }) };
  });
  const deliver = () => {
    while (queue.length > 0) {
      const { from, to, message } = queue.shift();
      if (!isLost(from, to, message)) ranks[to].peers.emit(message.type, from, message);
    }
  };
  return {
    ranks,
    remove: (gone, absence, among = members) => among.forEach((rank) => ranks[rank].peers.roster.remove(gone, absence)),
    /** Gives each voter's survivors, or its error's message. */
    vote(voters) {
      const ballot = { comm: 2, members, electorate: members, excluded: new Set(), timeoutMs: TIMEOUT_MS };
      return Promise.all(voters.map((rank) => ranks[rank].elections.vote(ballot).catch(({ message }) => message)));
    },
    pass(ms) {
      deliver();
      for (let passed = 0; passed < ms; passed += 100) {
        for (const { elections } of ranks) elections.tick(100);
        deliver();
      }
    },
  };
}

test('no two sides of a partition both have a quorum, and one always has', () => {
  for (const size of [2, 3, 4, 5, 6]) {
    for (let mask = 0; mask < 2 ** size; mask++) {
      const sides = [0, 1].map((side) => range(size).filter((rank) => ((mask >> rank) & 1) === side));
      expect(sides.filter((side) => hasQuorum(side, range(size)))).toHaveLength(1);
    }
  }
});

test.each([
  ['dead', [2]],
  ['silent', expect.stringContaining('no quorum')],
])('the last of three goes on alone only if the others are known to be dead: %s', async (absence, result) => {
  const { remove, vote } = electorate(3);
  for (const rank of [0, 1]) remove(rank, absence);
  expect(await vote([2])).toEqual([result]);
});

test('a rank that never votes is left out at the timeout, and is told so when it comes', async () => {
  const { vote, pass } = electorate(3);
  const early = vote([0, 1]);
  pass(2 * TIMEOUT_MS);
  const late = vote([2]);
  pass(0);
  expect(await early).toEqual([
    [0, 1],
    [0, 1],
  ]);
  expect(await late).toEqual([expect.stringContaining('the others go on without it')]);
});

test('a rank that has closed the communicator is not waited for', async () => {
  const { ranks, vote, pass } = electorate(3);
  ranks[0].elections.withdraw(2);
  const results = vote([1, 2]);
  pass(200);
  expect(await results).toEqual([
    [1, 2],
    [1, 2],
  ]);
});

test('when the leader dies having told only one rank, the next leader adopts its decision', async () => {
  const { vote, pass, remove } = electorate(4, (from, to, { type }) => from === 0 && type === 'decision' && to !== 3);
  const results = vote([0, 1, 2, 3]);
  pass(0);
  remove(0, 'dead');
  pass(300);
  expect(await results).toEqual(range(4).map(() => [0, 1, 2, 3]));
});
