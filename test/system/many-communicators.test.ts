// A program that makes a communicator in every step, and destroys none.
import { expect, test } from 'vitest';
import { onRanks } from '../support/index.js';

test('over 65,536 communicators may be in use at once', async () => {
  const counts = await onRanks({ shape: 2 }, async (world) => {
    let count = 0;
    const step = async () => {
      const comm = await world.subComm([0, 1]);
      await (world.rank ? comm.recv(new Uint8Array(1), 0) : comm.send(new Uint8Array(1), 1));
      count++;
    };
    while (count < 66_000) {
      // The sender is ahead, so that its frames come before the communicator is made.
      if (world.rank === 1) await world.barrier();
      await Promise.all(Array.from({ length: 500 }, step));
      if (world.rank === 0) await world.barrier();
    }
    return count;
  });
  expect(counts).toEqual([66_000, 66_000]);
});
