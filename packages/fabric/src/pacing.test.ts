import { IdMap, TimeHeap } from '@hccl/base';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Ports } from './pacing.js';

function harness() {
  const agenda = new TimeHeap();
  const log = [];
  const ports = new Ports((time, action) => agenda.push(time, action));
  return {
    send: (name, distance, readyAt) =>
      ports.send(0, { distance, readyAt, sendMs: 10, depart: (time) => log.push(`${name}@${time}`) }),
    receive: (name, distance, headAt) =>
      ports.receive(0, { distance, headAt, sendMs: 10, receiveMs: 10, arrive: (time) => log.push(`${name}@${time}`) }),
    run() {
      while (agenda.nextTime < Infinity) agenda.pop()();
      return log.splice(0).join(' ');
    },
  };
}

test('peers take turns at a port, and idle time earns no credit', () => {
  const { send, run } = harness();
  send('b1', 2, 0);
  send('b2', 2, 0);
  send('a1', 1, 0);
  send('a2', 1, 0);
  send('late1', 1, 100);
  send('late2', 1, 100);
  expect(run()).toBe('a1@0 b1@10 a2@20 b2@30 late1@100 late2@110');
});

test('chunks pass a receiving port in the order of their stamps, and a late one fills idle time', () => {
  const { receive, run } = harness();
  receive('second', 2, 5);
  receive('first', 1, 5);
  receive('later', 1, 30);
  expect(run()).toBe('first@15 second@25 later@40');
  receive('straggler', 1, 20);
  expect(run()).toBe('straggler@45');
});

test('an IdMap behaves as a Map', () => {
  const check = (ids) => {
    const [ours, theirs] = [new IdMap(), new Map()];
    for (const id of ids) {
      expect(ours.get(id)).toBe(theirs.get(id));
      if (theirs.delete(id)) expect(ours.take(id)).toBe(`v${id}`);
      else {
        theirs.set(id, `v${id}`);
        ours.add(id, `v${id}`);
      }
    }
    expect(ours.entries()).toEqual([...theirs].sort(([a], [b]) => a - b));
  };
  fc.assert(
    fc.property(
      fc.array(
        fc.nat(40).map((n) => n * 8 + 2 ** 32 * (n % 2)),
        { maxLength: 200, size: 'max' },
      ),
      check,
    ),
    { seed: 3 },
  );
});
