import { expect, test } from 'vitest';
import { runBlocks } from './block-runner.js';

const batch = { firstBlock: 1, endBlock: 3, grid: 5, block: 2, sharedBytes: 1 };

test('each thread gets its place, its own block of zeroed memory, and exactly the arguments of its launch', () => {
  const seen = [];
  const kernel = ({ blockId, threadId, blockSize, gridSize, shared }, ...args) =>
    seen.push([blockId, threadId, blockSize, gridSize, new Uint8Array(shared)[0]++, ...args]);
  const places = [
    [1, 0, 2, 5, 0],
    [1, 1, 2, 5, 1],
    [2, 0, 2, 5, 0],
    [2, 1, 2, 5, 1],
  ];
  for (const args of [[], ['a', undefined], ['b'], ['c', 7]]) {
    runBlocks(kernel, batch, args);
    expect(seen.splice(0)).toStrictEqual(places.map((place) => [...place, ...args]));
  }
});

test('a barrier waits only for the threads that have not returned, and none is left from a launch that threw', () => {
  const seen = [];
  function* kernel({ blockId, threadId }, trips) {
    for (let step = 0; step <= threadId; step++) {
      if (trips) throw new Error('tripped');
      seen.push(`${blockId}${threadId}${step}`);
      yield;
    }
  }
  expect(() => runBlocks(kernel, batch, [true])).toThrow('tripped');
  runBlocks(kernel, batch, [false]);
  expect(seen).toEqual(['100', '110', '111', '200', '210', '211']);
});
