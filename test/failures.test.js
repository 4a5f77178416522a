import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { onRanks, range, scratch, startOnRanks, valuesOf } from './support/index.js';

const error = (code, ranks, message = /./) =>
  expect.objectContaining({ code, ranks, fatal: true, message: expect.stringMatching(message) });
const everyone = (count, expected) => range(count).map(() => expected);

test('ranks that disagree all name the minority, the call and both values', async () => {
  const results = await onRanks({ shape: 4 }, async (world, _, { failure }) => {
    const odd = world.rank === 2;
    const f = (length) => new Float32Array(length);
    const cases = [
      (comm) => comm.allReduce(f(odd ? 1000 : 998)),
      (comm) => comm.allReduce(new Uint16Array(8), { dtype: odd ? 'fp16' : 'bf16' }),
      (comm) => comm.allReduce(f(8), { op: odd ? 'max' : 'sum' }),
      (comm) => comm.allReduce(f(2e6), { algorithm: odd ? 'rhd' : 'ring' }),
      (comm) => comm.allReduce(f(odd ? 0 : 4)),
      (comm) => comm.broadcast(f(4), { root: odd ? 2 : 0, algorithm: 'star' }),
      (comm) => (odd ? comm.barrier() : comm.gather(f(1), f(4))),
      (comm) => comm.reduce(f(4), f(4), { root: comm.rank >> 1 }),
    ];
    const errors = [];
    let comm = world;
    for (const call of cases) {
      await comm.barrier();
      errors.push(await failure(call(comm)));
      const later = await failure(comm.barrier());
      if (later.message !== errors.at(-1).message) throw new Error(`a later call gave ${later.message}`);
      comm = await comm.shrink();
    }
    return errors;
  });
  const minority = [
    /call 2 \(allReduce\): rank 2 has count 1000; ranks 0, 1, 3 have count 998[^]*call 1 \(barrier\): done/,
    /fp16.*bf16/,
    /max.*sum/,
    /rhd.*ring/,
    /count 0.*count 4/,
    /root 2.*root 0/,
    /barrier.*gather/,
  ];
  expect(results).toEqual(
    everyone(4, [
      ...minority.map((message) => error('HCCL_E_PARA', [2], message)),
      error('HCCL_E_PARA', [0, 1, 2, 3], /root 0.*root 1/),
    ]),
  );
  expect(results[0][0].diagnostic).toBe('EI0005');
});

test.each([
  [0, 5],
  [5, 0],
])('allToAllV names a pair that sends %i and expects %i', async (sent, expected) => {
  const results = await onRanks({ shape: 3, args: { sent, expected } }, (comm, { sent, expected }, { failure }) => {
    const counts = {
      sendCounts: [0, comm.rank === 0 ? sent : 0, 0],
      recvCounts: [comm.rank === 1 ? expected : 0, 0, 0],
    };
    return failure(comm.allToAllV(new Int8Array(5), new Int8Array(5), counts));
  });
  expect(results).toEqual(
    everyone(3, error('HCCL_E_PARA', [0, 1], `rank 0 sends ${sent} elements to rank 1, which expects ${expected}`)),
  );
});

test('a send and its receive must agree', async () => {
  const results = await onRanks({ shape: 2 }, (comm, _, { failure }) =>
    failure((comm.rank ? comm.recv(new Int8Array(7), 0) : comm.send(new Int8Array(9), 1)).then(() => comm.barrier())),
  );
  expect(results).toEqual(everyone(2, error('HCCL_E_PARA', [0, 1], /count 9.*count 7/)));
});

test.each(['send', 'recv'])('ranks that all await a %s are shown the cycle', async (args) => {
  const results = await onRanks({ shape: 4, args }, (comm, kind, { failure }) =>
    failure(comm.rank === 3 ? comm.barrier() : comm[kind](new Int32Array(2e6), (comm.rank + 1) % 3)),
  );
  expect(results).toEqual(everyone(4, error('HCCL_E_PARA', [0, 1, 2], /rank 0 waits for rank 1.*batchSendRecv/)));
});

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
  [3, 'kill', /killed/],
  [2, 'pause', /frozen/],
])('rank %i, hit by %s in a call, is named by all, who go on', async (rank, action, message) => {
  const results = await onRanks(
    { shape: 6, heartbeatTimeoutMs: 2500, faults: [{ rank, call: 3, action }] },
    untilFailure,
  );
  const survivors = range(6).filter((each) => each !== rank);
  expect(results.toSpliced(rank, 1)).toEqual(everyone(5, [error('HCCL_E_REMOTE', [rank], message), survivors, 5]));
});

test('a cut link names both ends, and one of them sits out the shrink', async () => {
  const ranks = await startOnRanks({ shape: 4, heartbeatTimeoutMs: 2500 }, untilFailure);
  await allRunning(ranks);
  await ranks.cut(1, 2);
  const cut = error('HCCL_E_REMOTE', [1, 2], /cut/);
  const on = [cut, [0, 1, 3], 3];
  expect(await valuesOf(ranks)).toEqual([on, on, [cut, expect.stringMatching(/without it/)], on]);
});

test('a cut between two ranks that exchange no data is found by their heartbeats', async () => {
  const ranks = await startOnRanks({ shape: 4, heartbeatTimeoutMs: 2500 }, async (comm, _, { failure, sleep }) => {
    const data = new Int32Array(1000);
    const loop = async () => {
      await comm.allReduce(data, { algorithm: 'ring' });
      console.log('running');
      for (;;) await comm.allReduce(data, { algorithm: 'ring' }).then(() => sleep(20));
    };
    return failure(loop());
  });
  await allRunning(ranks);
  await ranks.cut(0, 2);
  expect(await valuesOf(ranks)).toEqual(everyone(4, error('HCCL_E_REMOTE', [0, 2], /nothing has crossed it/)));
});

/** Makes the calls that `kind` names once the file `go` exists, by when the links between ranks 0 and 1 are cut. */
async function overCutLink(comm, { go, kind, timeoutMs }, { failure, sleep }) {
  const { rank } = comm;
  const [large, small] = [comm.device.alloc('fp32', 2 ** 20), comm.device.alloc('fp32', 8)];
  await comm.allReduce(large, { algorithm: 'mesh' });
  if (kind === 'a collective beside a sub-communicator') await comm.split(0);
  console.log('running');
  while (!process.getBuiltinModule('node:fs').existsSync(go)) await sleep(10);
  const calls = {
    'a send that waits for a grant': () => (rank === 0 ? comm.send(large, 1) : comm.recv(large, 0)),
    'a question and its answer': () =>
      rank === 0
        ? Promise.all([comm.send(small, 1), comm.recv(new Float32Array(8), 1, { timeoutMs })])
        : comm.recv(small, 0).then(() => comm.send(small, 0)),
  };
  if (!calls[kind]) return failure(comm.allReduce(large, { algorithm: 'mesh' }));
  return failure(rank === 2 ? comm.barrier() : calls[kind]());
}

test.each([
  ['a send that waits for a grant', undefined, error('HCCL_E_REMOTE', [0, 1], /cut/)],
  ['a question and its answer', undefined, error('HCCL_E_REMOTE', [0, 1], /cut/)],
  ['a question and its answer', 500, error('HCCL_E_TIMEOUT', [1], /timed out/)],
  ['a collective beside a sub-communicator', undefined, error('HCCL_E_REMOTE', [0, 1], /cut/)],
])('a cut link is not taken for a deadlock in %s (timeout %s)', async (kind, timeoutMs, expected) => {
  const args = { go: scratch()('go'), kind, timeoutMs };
  const ranks = await startOnRanks({ shape: 3, heartbeatTimeoutMs: timeoutMs ? 20_000 : 3000, args }, overCutLink);
  await allRunning(ranks);
  await ranks.cut(0, 1);
  writeFileSync(args.go, '');
  expect(await valuesOf(ranks)).toEqual(everyone(3, expected));
});

test('a send to oneself that nothing receives is a deadlock', async () => {
  const results = await onRanks({ shape: 1 }, (comm, _, { failure }) => failure(comm.send(new Int32Array(2e6), 0)));
  expect(results).toEqual([error('HCCL_E_PARA', [0], /deadlock/)]);
});

test('ranks that make the calls of two communicators in opposite orders are shown the cycle', async () => {
  const results = await onRanks({ shape: 3 }, async (comm, _, { failure }) => {
    const twin = await comm.split(0);
    const [first, second] = comm.rank === 1 ? [twin, comm] : [comm, twin];
    return failure(first.allReduce(new Int32Array(4)).then(() => second.allReduce(new Int32Array(4))));
  });
  expect(results).toEqual(everyone(3, error('HCCL_E_PARA', expect.arrayContaining([1]), /deadlock/)));
});

test('of two equal sides of a partition, only the one with the lowest rank goes on', async () => {
  const ranks = await startOnRanks({ shape: 4, heartbeatTimeoutMs: 2500 }, untilFailure);
  await allRunning(ranks);
  await Promise.all(
    [
      [0, 1],
      [0, 2],
      [3, 1],
      [3, 2],
    ].map(([a, b]) => ranks.cut(a, b)),
  );
  const [on, out] = [[0, 3], expect.stringMatching(/quorum|without it/)];
  expect((await valuesOf(ranks)).map(([, outcome]) => outcome)).toEqual([on, out, out, on]);
});

test.each([0, 2])('shrink survives the death of rank %i during it', async (second) => {
  const ranks = await startOnRanks(
    { shape: 5, faults: [{ rank: 4, call: 1, action: 'kill' }], args: second },
    async (comm, second, { failure, sleep }) => {
      await failure(comm.barrier());
      if (comm.rank === second) await sleep(300).then(() => process.kill(process.pid, 'SIGKILL'));
      return (await comm.shrink()).worldRanks;
    },
  );
  const survivors = range(4).filter((rank) => rank !== second);
  const results = await valuesOf(ranks);
  expect(survivors.map((rank) => results[rank])).toEqual(everyone(3, survivors));
});

test('a pause of the whole machine kills nobody', async () => {
  const ranks = await startOnRanks({ shape: 3, heartbeatTimeoutMs: 1500 }, async (comm, _, { sleep }) => {
    console.log('running');
    for (let i = 0; i < 20; i++) await comm.barrier().then(() => sleep(50));
    return 'fine';
  });
  await allRunning(ranks);
  range(3).forEach((rank) => ranks.pause(rank));
  await sleep(3000);
  range(3).forEach((rank) => ranks.resume(rank));
  expect(await valuesOf(ranks)).toEqual(everyone(3, 'fine'));
});

test.each(['exit', 'destroy', 'abort', 'destroy a part'])(
  'a rank that leaves by %s while awaited is named',
  async (args) => {
    const ranks = await startOnRanks({ shape: 4, args }, async (world, how, { failure, sleep }) => {
      const comm = how === 'destroy a part' ? await world.subComm([0, 1, 2, 3]) : world;
      const call = () => failure(comm.allReduce(new Float32Array(4e6), { algorithm: 'ring' }));
      if (comm.rank === 1)
        await (how === 'exit' ? (call(), sleep(0).then(() => process.exit(0))) : comm[how.split(' ')[0]]());
      const result = comm.rank === 1 || (await call());
      if (comm !== world) await world.barrier();
      return result;
    });
    expect((await valuesOf(ranks)).toSpliced(1, 1)).toEqual(everyone(3, error('HCCL_E_REMOTE', [1])));
  },
);

test('a timeout names the rank that skipped the call, not those that wait for it', async () => {
  const results = await onRanks({ shape: 4 }, async (comm, _, { failure, sleep }) => {
    await comm.barrier();
    if (comm.rank === 3) await sleep(4000);
    // Rank 1 has not made the call either, but only because it waits for rank 3.
    return failure(
      comm.rank === 1
        ? comm.recv(new Int8Array(1), 3)
        : comm.allReduce(new Int8Array(1000), { algorithm: 'ring', timeoutMs: 1000 }),
    );
  });
  expect(results).toEqual(everyone(4, error('HCCL_E_TIMEOUT', [3], /call 2 .* rank 3 has not made it/)));
});

test('a failure spares the sub-communicators without the rank at fault', async () => {
  const results = await onRanks(
    { shape: 3, faults: [{ rank: 2, call: 2, action: 'kill' }] },
    async (comm, _, { failure }) => {
      const pair = comm.rank < 2 && (await comm.subComm([0, 1]));
      await comm.barrier();
      const { ranks } = await failure(comm.barrier());
      return [ranks, await failure(pair.allReduce(new Int8Array(3e6)))];
    },
  );
  expect(results).toEqual([[[2], 'resolved'], [[2], 'resolved'], undefined]);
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
  expect(result).toEqual(everyone(2, error('HCCL_E_REMOTE', [0], /aborted/)));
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
