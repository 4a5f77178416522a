import { expect, test } from 'vitest';
import { Monitor } from './failure-detector.js';

/** Rank 0 of 4, with a timeout of 12 s, and so a beat each second. */
function watching() {
  const [beats, pings] = [[], []];
  const peers = { rank: 0, connected: [1, 2, 3], beat: (rank) => beats.push(rank) };
  const monitor = new Monitor(peers, {}, { foreign: [], ping: (rank) => pings.push(rank) }, 12_000, {});
  monitor.watchAmong([0, 1, 2, 3]);
  return { monitor, beats, pings };
}

test('only a neighbour that misses its beat is pinged', () => {
  const { monitor, pings } = watching();
  for (let second = 0; second < 2; second++) {
    monitor.tick(1000);
    monitor.onBeat(1);
    monitor.onBeat(3);
  }
  expect(pings).toEqual([2]);
});

test('a rank joins a burst of beats once, and only if its own is half due', () => {
  const { monitor, beats } = watching();
  monitor.tick(400);
  monitor.onBeat(1);
  expect(beats).toEqual([]);
  monitor.tick(100);
  for (const rank of [1, 2, 3]) monitor.onBeat(rank);
  monitor.tick(900);
  expect(beats.splice(0).sort()).toEqual([1, 2, 3]);
  monitor.tick(100);
  expect(beats.sort()).toEqual([1, 2, 3]);
});
