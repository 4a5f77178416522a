import { expect, test } from 'vitest';
import { TimeHeap } from '@hccl/base';
import { Pacer } from './pacing.js';

/** Every chunk holds each port for 10 ms. */
function harness() {
  const events = new TimeHeap();
  const log = [];
  const pacer = new Pacer((time, action) => events.push(time, action));
  const hop = (id) => ({ link: { id }, msPerByte: 1 });
  const route = { hops: [hop(0), hop(1)], latencyMs: 0 };
  const load = { bytes: 10, stretch: 1 };
  const chunk = (name, distance) => {
    const note = (time) => log.push(`${name}@${time}`);
    return { takeSetupMs: () => 0, distance, departed: note, arrived: note };
  };
  return {
    send: (name, distance, readyAt) => pacer.send(chunk(name, distance), 0, load, route, readyAt, 1),
    receive: (name, distance, headAt) => pacer.receive(chunk(name, distance), 0, load, route, headAt, 1),
    run() {
      for (let time; (time = events.nextTime) < Infinity;) events.pop()(time);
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
