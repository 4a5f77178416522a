import { expect, test } from 'vitest';
import { subscribe } from './events.js';

test('observers hear an event in the order in which they subscribed, and other events stay unwatched', () => {
  const events = {};
  const heard = [];
  for (const name of ['first', 'second']) subscribe(events, { ended: (...args) => heard.push([name, ...args].join()) });
  events.ended(1, 2);
  expect([heard, Object.keys(events)]).toEqual([['first,1,2', 'second,1,2'], ['ended']]);
});
