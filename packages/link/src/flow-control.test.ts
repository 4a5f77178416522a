import { expect, test, vi } from 'vitest';
import { MIB, range } from '@hccl/base';
import { costOf } from '@hccl/fabric';
import { headerFor } from './flow-control.js';
import { DATA, EAGER, emptyHeader } from './frame.js';
import { Inflow } from './inflow.js';
import { Outflow } from './outflow.js';

/** The two halves of one channel. What each says to the other is in `forward` and `back` until it is delivered. */
function channel() {
  const [forward, back] = [[], []];
  const memory = { tryAllocate: vi.fn(() => 4096), free: vi.fn() };
  const outflow = new Outflow((header) => forward.push(header));
  const inflow = new Inflow(memory, 2, (header) => back.push(header));
  const onMismatch = vi.fn();
  const envelopeOf = (seq, digest) => ({ channel: 2, seq, round: 0, digest, owner: { onMismatch } });
  return {
    inflow,
    memory,
    onMismatch,
    /** Begins a message of one chunk, which goes as soon as it is cleared. */
    send(seq, bytes, digest = 7) {
      const envelope = envelopeOf(seq, digest);
      const onCleared = vi.fn((kind) => forward.push({ ...headerFor(kind, envelope, 0), bytes }));
      outflow.begin({ envelope, cost: costOf(bytes, 1), onCleared });
      return onCleared;
    },
    post(seq, bytes) {
      const taken = vi.fn();
      const receive = { announce: () => true, sinkFor: () => ({ end: taken }), adopt: taken };
      inflow.post({ ...receive, envelope: envelopeOf(seq, 7), cost: costOf(bytes, 1), postedAt: 55 });
      return taken;
    },
    deliver() {
      while (forward.length + back.length > 0) {
        for (const header of forward.splice(0)) inflow.onHeader(header, header.bytes ?? 0)?.end();
        for (const header of back.splice(0)) outflow.onFeedback(header);
      }
    },
  };
}

test('a small message goes at once, and is kept until its receive is posted', () => {
  const { send, post, deliver, memory } = channel();
  expect(send(1, 100)).toHaveBeenCalledWith(EAGER, 0);
  deliver();
  expect(memory.tryAllocate).toHaveBeenCalledWith(100);
  expect(post(1, 100)).toHaveBeenCalledOnce();
});

test.each(['send', 'post'])('a large message waits for its receive, when the %s comes first', (first) => {
  const ends = channel();
  const calls = { [first]: ends[first](1, 2 * MIB) };
  ends.deliver();
  expect(calls[first]).not.toHaveBeenCalled();
  const second = first === 'send' ? 'post' : 'send';
  calls[second] = ends[second](1, 2 * MIB);
  ends.deliver();
  expect(calls.send).toHaveBeenCalledExactlyOnceWith(DATA, 55);
  expect(calls.post).toHaveBeenCalledOnce();
  expect(ends.memory.tryAllocate).not.toHaveBeenCalled();
});

test('a sender that is out of credit asks, and its receiver stores no more than it gave credit for', () => {
  const { send, post, deliver, memory } = channel();
  const sends = range(8).map((seq) => send(seq, MIB));
  deliver();
  // 6 MiB of credit pays for five of them, as each frame costs a little too.
  expect(sends.map(({ mock }) => mock.calls.length)).toEqual([1, 1, 1, 1, 1, 0, 0, 0]);
  expect(memory.tryAllocate).toHaveBeenCalledTimes(5);
  const last = post(7, MIB);
  deliver();
  expect(last).toHaveBeenCalledOnce();
  expect(sends[5]).not.toHaveBeenCalled();
});

test('credit comes back as chunks are taken, so a steady stream stays eager', () => {
  const { send, post, deliver } = channel();
  for (const seq of range(40)) {
    post(seq, MIB);
    expect(send(seq, MIB)).toHaveBeenCalledWith(EAGER, 0);
    deliver();
  }
});

test.each([100, 2 * MIB])('a message of %i bytes from another call is a mismatch, and is not taken', (bytes) => {
  const { send, post, deliver, onMismatch } = channel();
  const taken = post(1, bytes);
  send(1, bytes, 8);
  deliver();
  expect(onMismatch).toHaveBeenCalledOnce();
  expect(taken).not.toHaveBeenCalled();
});

test('a peer that breaks the rules is refused', () => {
  const { inflow } = channel();
  const arrive = (kind, seq) => inflow.onHeader({ ...emptyHeader(), kind, seq }, MIB);
  expect(() => arrive(DATA, 0)).toThrow('not cleared');
  expect(() => range(6).forEach((seq) => arrive(EAGER, seq))).toThrow('more than its credit');
});

test('closing frees the chunks that were never received', () => {
  const { send, deliver, inflow, memory } = channel();
  send(1, 100);
  deliver();
  inflow.close();
  expect(memory.free).toHaveBeenCalledExactlyOnceWith(4096, 100);
});
