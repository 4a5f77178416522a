import { expect, test } from 'vitest';
import { ignore } from '@hccl/base';
import { RowTimer } from './row-timer.js';

/** Times a row that is predicted to take 100 ms. Each call is due after `dueMs`, and ends so many `lateMs` later. */
function measure(dilation, dueMs, lateMs) {
  let [current, calls] = [0, 0];
  const stopwatch = {
    setDilation: async (value) => void (current = value),
    time: async () => ({ dueMs: dueMs * current, wallMs: dueMs * current + lateMs[calls++ % lateMs.length], wrong: 0 }),
  };
  const job = { dilation, iterations: 3, warmups: 0, check: 0 };
  const row = { call: undefined, unpacedMs: 1, predictedUs: 100_000, isPaced: true };
  return new RowTimer(stopwatch, job, row).measure(ignore);
}

test.each([
  ['late, though that makes it match its prediction', 80, [20], true],
  ['on time, though far from its prediction', 50, [1], false],
  ['late once in three calls', 100, [50, 0, 0], false],
  ['late twice in three calls', 100, [50, 0, 4], true],
])('the clock alone says whether a row is host-bound: %s', async (_, dueMs, lateMs, hostBound) =>
  expect(await measure(1, dueMs, lateMs)).toMatchObject({ hostBound }),
);

test('the automatic dilation doubles until calls end on time', async () =>
  expect(await measure('auto', 100, [20])).toMatchObject({ dilation: 8, hostBound: false, timeUs: 102_500 }));

test.each([
  ['has lost its turn', 20, { dilation: 8, timeUs: 102_500 }],
  ['has cost nothing', 0, { dilation: 2, timeUs: 100_000 }],
])('where a late chunk %s, a call at twice the dilation shows that', async (_, lostMs, expected) => {
  let current = 0;
  const time = async () => ({
    dueMs: 100 * current + lostMs,
    wallMs: 100 * current + lostMs,
    hadLateChunk: true,
    wrong: 0,
  });
  const stopwatch = { setDilation: async (value) => void (current = value), time };
  const job = { dilation: 'auto', iterations: 3, warmups: 0, check: 0 };
  const row = { call: undefined, unpacedMs: 1, predictedUs: 100_000, isPaced: true };
  expect(await new RowTimer(stopwatch, job, row).measure(ignore)).toMatchObject({ ...expected, hostBound: false });
});
