// Correct programs that look, for a while, like a cut link, a frozen rank or a deadlock.
import { expect, test } from 'vitest';
import { everyone } from '../support/errors.js';
import { onVirtualRanks, VirtualJob } from './job.js';

/** The default. */
const HEARTBEAT_MS = 30_000;

async function barriers(comm, _, { sleep }) {
  for (let i = 0; i < 20; i++) await comm.barrier().then(() => sleep(500));
  return 'fine';
}

function pauseFor(job, ranks, ms) {
  job.after(3000, () => ranks.forEach((rank) => job.processes[rank].pause()));
  job.after(3000 + ms, () => ranks.forEach((rank) => job.processes[rank].resume()));
}

test('a pause of the whole machine kills nobody, however long it is', async () => {
  const job = new VirtualJob({ shape: 3 });
  pauseFor(job, [0, 1, 2], 4 * HEARTBEAT_MS);
  expect(await job.run(barriers)).toEqual(everyone(3, 'fine'));
});

test.each([0, 1, 2, 3])('rank %i may be paused for all but a moment of the heartbeat timeout', async (rank) => {
  const job = new VirtualJob({ shape: 4, seed: rank });
  pauseFor(job, [rank], HEARTBEAT_MS - 100);
  expect(await job.run(barriers)).toEqual(everyone(4, 'fine'));
});

test.each(['sleep', 'spin'])('a host may %s for minutes between its receive and its send', async (wait) => {
  const results = await onVirtualRanks({ shape: 2 }, async (comm, _, kit) => {
    const got = new Int32Array(1);
    const receiving = comm.recv(got, 1 - comm.rank);
    await (comm.rank === 0 ? kit[wait](4 * HEARTBEAT_MS) : receiving);
    await Promise.all([comm.send(Int32Array.of(7), 1 - comm.rank), receiving]);
    return got[0];
  });
  expect(results).toEqual([7, 7]);
});

test('a call that the fabric makes longer than every timeout is only slow', async () => {
  const options = { shape: 3, fabric: 'a2', dilation: 1e6, heartbeatTimeoutMs: 2000, execTimeoutMs: 2000 };
  const results = await onVirtualRanks(options, async (comm, _, { conform, job }) => {
    await conform(comm, { collective: 'allReduce', count: 100_000, algorithm: 'ring' });
    return job.now > 40_000;
  });
  expect(results).toEqual(everyone(3, true));
});

test('a cycle among hosts that are not idle gets a warning, and fails only at the timeout', async () => {
  const job = new VirtualJob({ shape: 2, execTimeoutMs: 20_000 });
  const results = await job.run(async (comm, _, { failure, sleep }) => {
    const start = job.now;
    void sleep(100_000);
    const { message } = await failure(comm.recv(new Int8Array(1), 1 - comm.rank));
    return [message, Math.floor((job.now - start) / 1000)];
  });
  expect(results).toEqual(everyone(2, [expect.stringMatching(/rank 0 waits for rank 1/), 20]));
  expect(job.processes.flatMap(({ log }) => log).join()).toMatch(/warn: .*waits for rank/);
});
