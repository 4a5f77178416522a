import { EventEmitter } from 'node:events';
import { expect, test, vi } from 'vitest';
import { ignore } from '@hccl/base';
import { Roster } from '../membership/roster.js';
import { Census } from './census.js';

/** Rank 0 of 3, stalled in call 1, in which it waits for rank 1. The test answers for all ranks. */
function stalledRank() {
  const id = { comm: 2, pair: null, seq: 1 };
  const channel = { comm: 2, pair: null, epoch: 2, members: [0, 1, 2] };
  const call = { id, channel, place: 'call 1', title: 'call 1', stalledMs: 800, timeoutMs: 60_000, awaited: () => [1] };
  const asked = [];
  const gossip = Object.assign(new EventEmitter(), {
    newId: () => String(asked.length),
    publish: (_, id) => asked.push(id),
    wayBack: () => 0,
    raise: vi.fn(),
  });
  const peers = Object.assign(new EventEmitter(), { rank: 0 });
  const membership = { gossip, peers, roster: new Roster('', 0, [{}, {}, {}]) };
  const census = new Census(membership, { running: new Set([call]) }, {}, ignore);
  const BLANK = { signature: null, started: true, stalls: [], channels: [], moving: false, idle: true, progress: 0 };
  return {
    census,
    raise: gossip.raise,
    /** `answers` are by rank, and a rank with none stays silent. */
    take(purpose, answers) {
      census.begin(call, purpose);
      answers.forEach((answer, rank) =>
        peers.emit('answer', rank, { id: asked.at(-1), answer: { ...BLANK, rank, ...answer } }),
      );
    },
  };
}

const waitingFor = (rank, rest) => ({
  stalls: [{ call: { comm: 2, pair: [rank, 1 - rank], seq: 1 }, title: 'a recv', awaited: [rank] }],
  ...rest,
});
const blaming = (code, ranks) => expect.objectContaining({ code, ranks });

test('a mismatch is blamed on the minority, even if that is the rank that asked', () => {
  const { take, raise } = stalledRank();
  take(
    'mismatch',
    ['1', '2', '2'].map((count) => ({ signature: { count } })),
  );
  expect(raise).toHaveBeenCalledExactlyOnceWith(blaming('HCCL_E_PARA', [0]));
});

test('a timeout is blamed on the end of the chain of waiting, once that has had its time to answer', () => {
  const { take, raise, census } = stalledRank();
  take('timeout', [waitingFor(1), waitingFor(2, { started: false })]);
  census.tick(900);
  expect(raise).not.toHaveBeenCalled();
  census.tick(100);
  expect(raise).toHaveBeenCalledExactlyOnceWith(blaming('HCCL_E_TIMEOUT', [2]));
});

test.each([
  ['nothing has changed', {}, [[blaming('HCCL_E_PARA', [0, 1])]]],
  ['a chunk has moved', { progress: 1 }, []],
  ['a host could still make a call', { idle: false }, []],
  ['a kernel is running', { moving: true }, []],
])('a cycle is a deadlock only if a second count finds it the same: %s', (_, change, raised) => {
  const { take, raise, census } = stalledRank();
  take('deadlock', [waitingFor(1), waitingFor(0), {}]);
  expect(raise).not.toHaveBeenCalled();
  census.tick(500);
  take('deadlock', [waitingFor(1), waitingFor(0, change), {}]);
  expect(raise.mock.calls).toEqual(raised);
});
