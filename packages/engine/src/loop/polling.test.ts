import { expect, test } from 'vitest';
import { COLD_ROUNDS, Polling } from './polling.js';

function inRound(roundsBefore = COLD_ROUNDS) {
  const polling = new Polling();
  for (let n = 0; n < roundsBefore; n++) {
    polling.beginRound();
    polling.endRound();
  }
  polling.beginRound();
  return polling;
}

const looksAt = (polling, times) => times.map((now) => polling.goesOn(now));

test('a thread polls only in a round, and only once it is warm', () => {
  const idle = inRound();
  idle.endRound();
  expect([inRound(), inRound(COLD_ROUNDS - 1), idle].map((each) => each.goesOn(0))).toEqual([true, false, false]);
});

test('it keeps polling while answers come quickly', () => {
  const polling = inRound();
  for (let now = 0; now < 10; now++) {
    expect(looksAt(polling, [now, now + 0.5])).toEqual([true, true]);
    polling.endWait(now + 0.75);
  }
});

test('a poll ends after a millisecond', () => expect(looksAt(inRound(), [0, 1, 1.5])).toEqual([true, true, false]));

test('one that loses its core for 4 ms in every poll spends a twentieth of its time so', () => {
  const polling = inRound();
  let wastedMs = 0;
  for (let now = 0; now < 100_000; now += 4) {
    if (!polling.goesOn(now)) continue;
    polling.endWait(now + 4);
    wastedMs += 4;
  }
  expect(wastedMs / 100_000).toBeCloseTo(0.05, 3);
});

test('one whose peer pauses after every 300 quick answers keeps polling, as it gains by that', () => {
  const polling = inRound();
  let [now, sleeps] = [0, 0];
  for (let call = 1; call <= 30_000; call++) {
    if (!polling.goesOn(now)) sleeps++;
    polling.endWait((now += call % 300 === 0 ? 2 : 0.02));
  }
  expect(sleeps).toBe(0);
});

test('one that was stopped for a minute polls again at once', () => {
  const polling = inRound();
  polling.goesOn(0);
  polling.endWait(60_000);
  expect(polling.goesOn(60_000)).toBe(true);
});
