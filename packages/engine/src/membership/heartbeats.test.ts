import { EventEmitter } from 'node:events';
import { expect, test } from 'vitest';
import { Heartbeats } from './heartbeats.js';
import { Roster } from './roster.js';

/** Rank 0 of 4, with a timeout of 12 s, and so a beat each second. */
function watching() {
  const [beats, pings] = [[], []];
  const roster = new Roster('', 0, []);
  const sendHeartbeat = (rank) => beats.push(rank);
  const peers = Object.assign(new EventEmitter(), { rank: 0, roster, connected: [1, 2, 3], sendHeartbeat });
  const heartbeats = new Heartbeats(peers, new EventEmitter(), { ping: (rank) => pings.push(rank) }, 12_000);
  heartbeats.watchAmong([0, 1, 2, 3]);
  return { heartbeats, roster, beats, pings, hear: (rank) => peers.emit('heartbeat', rank) };
}

test('only a neighbour that misses its beat is pinged', () => {
  const { heartbeats, pings, hear } = watching();
  for (let second = 0; second < 2; second++) {
    heartbeats.tick(1000);
    hear(1);
    hear(3);
  }
  expect(pings).toEqual([2]);
});

test('a rank joins a burst of beats once, and only if its own is half due', () => {
  const { heartbeats, beats, hear } = watching();
  heartbeats.tick(400);
  hear(1);
  expect(beats).toEqual([]);
  heartbeats.tick(100);
  [1, 2, 3].forEach(hear);
  heartbeats.tick(900);
  expect(beats.splice(0).sort()).toEqual([1, 2, 3]);
  heartbeats.tick(100);
  expect(beats.sort()).toEqual([1, 2, 3]);
});

test('a rank that has left the roster is no longer watched', () => {
  const { heartbeats, roster, beats, pings } = watching();
  roster.remove(2, 'left');
  heartbeats.tick(1500);
  expect([beats.sort(), pings.sort()]).toEqual([
    [1, 3],
    [1, 3],
  ]);
});
