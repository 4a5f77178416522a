import { runRanks } from 'hccl-node/testing';
import { beforeAll, expect, test } from 'vitest';
import { fixture } from './support/index.js';

let ranks;
beforeAll(async () => (ranks = await runRanks(fixture('tfjs'), { shape: 3, fabric: 'none', timeoutMs: 110_000 })));

const distance = (a, b) => Math.max(...a.map((value, i) => Math.abs(value - b[i])));

test.each(['fit', 'fitDataset', 'trainOnBatch', 'minimize', 'accumulate'])(
  '%s gives all ranks the same bits, near to those of one process',
  (name) => {
    const { before, weights, expected } = ranks[0].runs[name];
    for (const { runs } of ranks) expect(runs[name].weights).toEqual(weights);
    expect(distance(weights, expected)).toBeLessThan(1e-5);
    expect(distance(weights, before)).toBeGreaterThan(0.01);
  },
);

test('shards are equally long, and leave nothing out', () =>
  expect(ranks.map(({ dealt }) => dealt)).toEqual([
    [0, 3, 6],
    [1, 4, 7],
    [2, 5, 2],
  ]));

test('all ranks see the same metrics, and stop together', () => {
  for (const { history } of ranks) expect(history).toEqual({ loss: [5 / 3, 5 / 3], val_loss: [1, 1] });
});

test('the statistics of batch normalisation are those of all ranks', () => {
  for (const { statistics } of ranks) expect(statistics).toEqual([2, 0.5]);
});
