// Correct programs that look, for a while, like a cut link, a frozen rank or a deadlock.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { onRanks, startOnRanks, valuesOf } from './support/index.js';

test('a rank may be paused for most of the heartbeat timeout while hundreds of calls wait for it', async () => {
  const ranks = await startOnRanks({ shape: 2, heartbeatTimeoutMs: 4000 }, async (comm) => {
    const arrays = Array.from({ length: 500 }, (_, i) => Int32Array.of(comm.rank * i));
    await comm.allReduce(new Int32Array(1));
    if (comm.rank === 1) {
      const alive = setInterval(() => {}, 1000);
      const resumed = process.getBuiltinModule('node:events').once(process, 'SIGCONT');
      console.log('waiting');
      await resumed;
      clearInterval(alive);
    }
    await comm.batchSendRecv(arrays.map((array) => (comm.rank ? { send: array, peer: 0 } : { recv: array, peer: 1 })));
    return arrays.reduce((sum, [value]) => sum + value, 0);
  });
  await ranks.waitFor(1, 'waiting');
  ranks.pause(1);
  await sleep(3000);
  ranks.resume(1);
  expect(await valuesOf(ranks)).toEqual([124_750, 124_750]);
});

test.concurrent.each(['the thread pool', 'a worker', 'a pipe'])(
  'ranks that post a receive and then wait for %s are not deadlocked',
  async (args) => {
    const results = await onRanks({ shape: 2, args }, async (comm, kind) => {
      const builtin = process.getBuiltinModule;
      const { once } = builtin('node:events');
      const WAIT_MS = 2500;
      const waits = {
        async 'the thread pool'() {
          const derive = builtin('node:util').promisify(builtin('node:crypto').pbkdf2);
          for (const end = Date.now() + WAIT_MS; Date.now() < end;) await derive('a', 'b', 100_000, 32, 'sha256');
        },
        'a worker': () =>
          once(new (builtin('node:worker_threads').Worker)(`setTimeout(() => {}, ${WAIT_MS})`, { eval: true }), 'exit'),
        'a pipe'() {
          const child = builtin('node:child_process').spawn('sleep', [WAIT_MS / 1000]);
          child.unref();
          return once(child.stdout.resume(), 'end');
        },
      };
      const got = new Int32Array(1);
      const receiving = comm.recv(got, 1 - comm.rank);
      if (comm.rank === 0) await waits[kind]();
      else await receiving;
      await Promise.all([comm.send(Int32Array.of(7), 1 - comm.rank), receiving]);
      return got[0];
    });
    expect(results).toEqual([7, 7]);
  },
);

test('receives that are posted early are no deadlock, and a busy host is not dead', async () => {
  const results = await onRanks({ shape: 2, heartbeatTimeoutMs: 1500 }, async (comm, _, { sleep, spin }) => {
    const got = new Int32Array(1);
    const receiving = comm.recv(got, 1 - comm.rank);
    await (comm.rank ? sleep(3000) : spin(3000));
    await Promise.all([comm.send(Int32Array.of(7), 1 - comm.rank), receiving]);
    return got[0];
  });
  expect(results).toEqual([7, 7]);
});
