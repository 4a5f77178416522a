// Ranks that share a core do not repeat each other's searches for `auto`'s choice.
import { expect, onTestFinished, test, vi } from 'vitest';
import { Candidates } from '../../packages/planner/src/candidates.js';
import { onVirtualRanks, VirtualJob } from './job.js';

test('ranks that share a core make one search between them', async () => {
  const searches = vi.spyOn(Candidates.prototype, 'promising');
  onTestFinished(() => searches.mockRestore());
  const sums = await onVirtualRanks({ shape: '2x2', fabric: 'a2', cores: 1 }, async (comm) => {
    // The second is near enough in size to share the choice.
    for (const count of [1000, 1001]) await comm.allReduce(new Int32Array(count));
    const data = new Int32Array(1000).fill(comm.rank);
    await comm.allReduce(data);
    return data[999];
  });
  expect([sums, searches.mock.calls.length]).toEqual([[6, 6, 6, 6], 1]);
});

test('a rank searches for itself where the one that it asks lacks the communicator, or is paused', async () => {
  const job = new VirtualJob({ shape: '3x1', fabric: 'a2', cores: 1 });
  const sums = await job.run(async (world, _, { sleep }) => {
    if (world.rank === 0) await sleep(100);
    const comm = await world.subComm([0, 1, 2]);
    const [small, large] = [10, 10_000].map((count) => new Int32Array(count).fill(world.rank));
    await comm.allReduce(small);
    if (world.rank === 1) {
      job.processes[0].pause();
      job.after(3000, () => job.processes[0].resume());
    }
    await comm.allReduce(large);
    return [small[0], large[0]];
  });
  expect(sums).toEqual(Array(3).fill([3, 3]));
});
