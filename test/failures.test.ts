// One failure of each kind on real processes. `virtual/failures.test.ts` has the rest.
import { expect, test } from 'vitest';
import { everyone, fatal } from './support/errors.js';
import { onRanks, range, startOnRanks, valuesOf } from './support/index.js';

test('a mismatch, a deadlock and a timeout each name their ranks, who shrink and go on', async () => {
  const results = await onRanks({ shape: 3 }, async (world, _, { failure, sleep }) => {
    const { rank } = world;
    const mismatch = await failure(world.allReduce(new Int8Array(rank === 2 ? 5 : 4)));
    const second = await world.shrink();
    const deadlock = await failure(rank === 2 ? second.barrier() : second.recv(new Int8Array(1), 1 - rank));
    const third = await second.shrink();
    if (rank === 1) await sleep(2500);
    return [mismatch, deadlock, await failure(third.barrier({ timeoutMs: 300 }))];
  });
  expect(results).toEqual(
    everyone(3, [
      fatal('HCCL_E_PARA', [2], /rank 2 has count 5/),
      fatal('HCCL_E_PARA', [0, 1], /deadlock/),
      fatal('HCCL_E_TIMEOUT', [1], /rank 1 has not made it/),
    ]),
  );
});

/** Survivors report the error of a loop of ring all-reduces, and then who goes on after a shrink. */
const untilFailure = async (comm, _, { failure }) => {
  const data = comm.device.alloc('fp32', 1e6);
  const loop = async () => {
    for (let call = 1; ; call++) {
      await comm.allReduce(data, { algorithm: 'ring' });
      if (call === 1) console.log('running');
    }
  };
  const error = await failure(loop());
  const next = await comm.shrink().catch((refusal) => refusal);
  await comm.destroy();
  if (next instanceof Error) return [error, next.message];
  const count = Int32Array.of(1);
  await next.allReduce(count);
  await next.destroy();
  return [error, next.worldRanks, count[0]];
};

const allRunning = (ranks) => Promise.all(ranks.ranks.map((_, rank) => ranks.waitFor(rank, 'running')));

test.each([
  [0, 'kill', /killed/],
  [2, 'pause', /frozen/],
])('rank %i, hit by %s in a call, is named by all, who go on', async (rank, action, message) => {
  const results = await onRanks(
    { shape: 4, heartbeatTimeoutMs: 2500, faults: [{ rank, call: 3, action }] },
    untilFailure,
  );
  const survivors = range(4).filter((each) => each !== rank);
  expect(results.toSpliced(rank, 1)).toEqual(everyone(3, [fatal('HCCL_E_REMOTE', [rank], message), survivors, 3]));
});

test('a cut link names both ends, and one of them sits out the shrink', async () => {
  const ranks = await startOnRanks({ shape: 4, heartbeatTimeoutMs: 2500 }, untilFailure);
  await allRunning(ranks);
  await ranks.cut(1, 2);
  const cut = fatal('HCCL_E_REMOTE', [1, 2], /cut/);
  const on = [cut, [0, 1, 3], 3];
  expect(await valuesOf(ranks)).toEqual([on, on, [cut, expect.stringMatching(/without it/)], on]);
});

test('abort returns while the peer is stopped in a transfer, and leaves the buffers alone', async () => {
  const [result] = await onRanks(
    { shape: 2, faults: [{ rank: 1, call: 2, action: 'pause' }] },
    async (comm, _, { failure, sleep }) => {
      const data = comm.device.alloc('fp32', 2 ** 24);
      await comm.allReduce(data);
      if (comm.rank === 0) await sleep(600);
      const call = failure(comm.allReduce(data));
      await sleep(600);
      await comm.abort();
      comm.device.free(data);
      return [await call, await failure(comm.barrier())];
    },
  );
  expect(result).toEqual(everyone(2, fatal('HCCL_E_REMOTE', [0], /aborted/)));
});

test('a barrier and then destroy, over and over, fails no slower rank', async () => {
  const results = await onRanks({ shape: 4 }, async (first, _, { init, conform }) => {
    let rounds = 0;
    for (let comm = first; rounds < 12; rounds++) {
      await (rounds % 2
        ? comm.barrier()
        : conform(comm, { collective: 'broadcast', count: 50_000, algorithm: 'ring' }));
      await comm.destroy();
      comm = await init({ fabric: 'none' });
    }
    return rounds;
  });
  expect(results).toEqual(everyone(4, 12));
});

test('a second death during shrink leaves the rest to go on', async () => {
  const faults = [{ rank: 3, call: 1, action: 'kill' }];
  const ranks = await startOnRanks({ shape: 4, faults }, async (comm, _, { failure, sleep }) => {
    await failure(comm.barrier());
    if (comm.rank === 0) await sleep(300).then(() => process.exit(1));
    return (await comm.shrink()).worldRanks;
  });
  expect((await valuesOf(ranks)).slice(1, 3)).toEqual(everyone(2, [1, 2]));
});
