// Objects, tags, and receives from any rank.
import { expect, onTestFinished, test, vi } from 'vitest';
import { MIB, range } from '@hccl/base';
import { Channels } from '../../packages/engine/src/comms/channels.js';
import { Epoch } from '../../packages/engine/src/links/epoch.js';
import { ObjectTransfer } from '../../packages/runtime/src/calls/object-transfer.js';
import { onVirtualRanks, VirtualJob } from './job.js';

const richValue = (rank, length) => ({
  rank,
  big: 2n ** 70n,
  when: new Date(rank),
  set: new Set([undefined]),
  text: 'é'.repeat(length),
});

test.each([
  ['1', 3],
  ['1', 5000],
  ['2+1', 3],
  ['2x2', 1000],
  ['2+1', 1.5 * MIB],
])('every object call on %s, with %i letters', (shape, length) =>
  onVirtualRanks({ shape, fabric: 'a2', bufferSizeMiB: 1 }, async (comm) => {
    const { rank, size } = comm;
    const root = size - 1;
    // Only some ranks' values are large.
    const valueOf = (from) => richValue(from, from === 1 ? 0 : length);
    const all = range(size).map(valueOf);
    const results = await Promise.all([
      comm.broadcastObject(rank === root ? valueOf(root) : undefined, { root }),
      comm.allGatherObject(valueOf(rank)),
      comm.gatherObject(valueOf(rank), { root }),
      comm.scatterObject(rank === root ? all : null, { root }),
      comm.allToAllObject(range(size).map((to) => [to, valueOf(rank)])),
      comm.allReduceObject([valueOf(rank)], (a, b) => a.concat(b)),
      comm.recvObject((rank + 1) % size),
      comm.sendObject(valueOf(rank), (rank + size - 1) % size),
    ]);
    expect(results).toEqual([
      all[root],
      all,
      rank === root ? all : null,
      all[rank],
      all.map((value) => [rank, value]),
      all,
      { value: all[(rank + 1) % size], peer: (rank + 1) % size },
      undefined,
    ]);
  }),
);

test.each([1, 3])('large arrays in objects arrive in memory of their own, as they were, on %i ranks', (shape) =>
  onVirtualRanks({ shape, bufferSizeMiB: 1 }, async (comm) => {
    const { rank, size } = comm;
    const arraysOf = (seed) =>
      [2047, 2048, 5, 900_001, 0, 70_000].map((length, i) => Buffer.alloc(length, `${seed}, ${i}; `));
    // The text carries the head over the end of a round.
    const valueOf = (seed, arrays = arraysOf(seed)) => ({ arrays, again: arrays[3], text: `${seed}`.repeat(200_000) });
    const own = valueOf(rank);
    const each = range(size).map((to) => valueOf(10 * rank + to));
    const calls = [comm.broadcastObject(own), comm.allGatherObject(own), comm.allToAllObject(each)];
    for (const { arrays } of [own, ...each]) for (const array of arrays) array.fill(0);
    const values = (await Promise.all(calls)).flat();
    const seeds = [0, ...range(size), ...range(size).map((from) => 10 * from + rank)];
    expect(values).toHaveLength(seeds.length);
    values.forEach(({ arrays, again, text }, i) => {
      const expected = valueOf(seeds[i]);
      expect(expected.arrays.map((array, j) => array.equals(Buffer.from(arrays[j].buffer)))).not.toContain(false);
      expect([again === arrays[3], text === expected.text]).toEqual([true, true]);
    });
    expect(new Set(values.flatMap(({ arrays }) => arrays.map(({ buffer }) => buffer))).size).toBe(6 * seeds.length);
  }),
);

test('an object is taken as it was when the call was made, and its bytes are counted', async () => {
  const results = await onVirtualRanks({ shape: 2 }, async (comm) => {
    const value = { step: 1, text: 'x'.repeat(50_000) };
    const call = comm.broadcastObject(value);
    value.step = 2;
    const { step } = await call;
    const [link] = (await comm.stats()).links;
    return [step, Math.floor((link.bytesSent + link.bytesReceived) / 10_000)];
  });
  expect(results).toEqual([
    [1, 5],
    [1, 5],
  ]);
});

test('a send that is refused, or a call with a bad argument, counts as never made', () =>
  onVirtualRanks({ shape: 2 }, async (comm, _, { failure }) => {
    if (comm.rank === 0) {
      const refusals = [
        [comm.sendObject(new Uint8Array(257 * MIB), 1), /the limit for an object is 256 MiB/],
        [comm.allReduceObject(1, async () => 1), /not async/],
        [comm.group(() => comm.broadcastObject(1)), /a group cannot hold calls with objects/],
        [comm.send(new Int32Array(1), 1, { tag: -1 }), /tag is -1/],
        [comm.send(new Int32Array(1), 'any'), /peer is "any"/],
      ];
      for (const [call, message] of refusals)
        expect(await failure(call)).toMatchObject({
          code: 'HCCL_E_PARA',
          fatal: false,
          message: expect.stringMatching(message),
        });
    }
    expect(await comm.allGatherObject(comm.rank)).toEqual([0, 1]);
  }));

test('an object that cannot be sent fails its collective on all ranks, and the communicator goes on', () =>
  onVirtualRanks({ shape: 5 }, async (comm, _, { failure }) => {
    const own = comm.rank === 3 ? { act() {} } : 'x'.repeat(2000);
    const calls = [
      [() => comm.broadcastObject(own, { root: 3 }), /value\.act is a function, on rank 3/],
      [() => comm.allGatherObject(own, { algorithm: 'ring' }), /value\.act is a function, on rank 3/],
      [() => comm.allToAllObject([0, own, 0, 0, 0]), /values\[1\]\.act is a function, on rank 3/],
      [() => comm.scatterObject([1], { root: 3 }), /a list of 5 values/],
      [() => comm.gatherObject(own), comm.rank % 3 === 0 ? /value\.act/ : /rank 3 has a value that cannot be sent/],
    ];
    for (const [call, message] of calls) {
      const error = { code: 'HCCL_E_PARA', ranks: [3], fatal: false, message: expect.stringMatching(message) };
      expect(await failure(call())).toMatchObject(error);
      expect(await comm.broadcastObject('next')).toBe('next');
    }
  }));

test('a receive behind one from any rank has its own timeout', async () => {
  const job = new VirtualJob({ shape: 3 });
  const [[ms, error]] = await job.run(async (comm, _, { failure, sleep }) => {
    if (comm.rank > 0) return sleep(5000);
    const start = job.now;
    void failure(comm.recvObject('any'));
    const error = await failure(comm.recvObject(1, { timeoutMs: 500 }));
    return [job.now - start, error];
  });
  expect(error).toMatchObject({ code: 'HCCL_E_TIMEOUT', ranks: [1] });
  expect(ms).toBeLessThan(1000);
});

test('a message that has come from a rank that has left is received, however late it is looked at', async () => {
  const { defer } = Epoch.prototype;
  const job = new VirtualJob({ shape: 2 });
  // As on a busy device thread, whose health checks run between its turns.
  const delayed = vi.spyOn(Epoch.prototype, 'defer').mockImplementation(function (action) {
    this.context.clock.after(400, () => (defer.call(this, action), this.context.loop.turn()));
  });
  onTestFinished(() => delayed.mockRestore());
  const [received] = await job.run((comm, _, { sleep }) =>
    comm.rank === 0 ? comm.recvObject('any') : sleep(1000).then(() => comm.sendObject('last words', 0)),
  );
  expect(received).toEqual({ value: 'last words', peer: 1 });
});

test.each([1, 2])(
  'nothing stays of tags that have long been idle, and they can be used again (seed %i)',
  async (seed) => {
    const cutDown = vi.spyOn(Channels.prototype, 'cutDownIdle');
    onTestFinished(() => cutDown.mockRestore());
    await onVirtualRanks({ shape: 2, seed }, async (comm, _, { sleep }) => {
      // Each lap has 500 new tags, and 100 of those that are just being given up.
      for (let lap = 0; lap < 12; lap++) {
        const tags = [
          ...range(500).map((i) => 7919 * (500 * lap + i)),
          ...range(100).map((i) => 7919 * (500 * (lap >> 1) + i)),
        ];
        const data = Int32Array.from(tags, (_, i) => (comm.rank === 0 ? 1000 * lap + i : -1));
        const peerOf = (i) => (comm.rank === 0 ? 1 : i % 5 ? 0 : 'any');
        await Promise.all(
          tags.map((tag, i) => comm[comm.rank ? 'recv' : 'send'](data.subarray(i, i + 1), peerOf(i), { tag })),
        );
        expect(data).toEqual(Int32Array.from(tags, (_, i) => 1000 * lap + i));
        await comm.barrier();
      }
      await sleep(100);
      for (const { live, counts } of new Set(cutDown.mock.contexts)) expect(live.size + counts.size).toBeLessThan(2500);
    });
    expect(new Set(cutDown.mock.contexts).size).toBe(2);
  },
);

test('bytes that are no object fail the call with their sender, and the communicator goes on', () =>
  onVirtualRanks({ shape: 2 }, async (comm, _, { failure }) => {
    if (comm.rank === 0) await comm.sendObject('fine', 1);
    else {
      const garbled = vi.spyOn(ObjectTransfer.prototype, 'bytesFrom').mockReturnValue(Buffer.from('process.exit(3)'));
      const error = await failure(comm.recvObject(0));
      garbled.mockRestore();
      expect(error).toMatchObject({
        fatal: false,
        ranks: [0],
        message: expect.stringMatching(/cannot be read as an object/),
      });
    }
    await comm.barrier();
  }));

test.each([
  [
    'two object calls',
    (comm) => (comm.rank === 0 ? comm.broadcastObject(1) : comm.allGatherObject(1)),
    /broadcastObject.*allGatherObject/,
  ],
  [
    'an object and an array',
    (comm) => (comm.rank === 0 ? comm.sendObject(1, 1).then(() => comm.barrier()) : comm.recv(new Uint8Array(1024), 0)),
    /data object/,
  ],
  [
    'sizes, from any rank',
    (comm) =>
      comm.rank === 0 ? comm.send(new Int8Array(2), 1).then(() => comm.barrier()) : comm.recv(new Int8Array(3), 'any'),
    /count 2.*count 3/,
  ],
])('%s are a mismatch', async (_, call, message) => {
  const errors = await onVirtualRanks({ shape: 2 }, (comm, _, { failure }) => failure(call(comm)));
  for (const error of errors)
    expect(error).toMatchObject({ diagnostic: 'EI0005', message: expect.stringMatching(message) });
});

test.each([1, MIB])('messages of %i numbers match by tag, and in order within a tag', async (count) => {
  const [, received] = await onVirtualRanks({ shape: 2 }, async (comm) => {
    if (comm.rank === 0)
      return Promise.all([5, 0, 5, 2 ** 31 - 1].map((tag, i) => comm.send(new Int16Array(count).fill(i), 1, { tag })));
    const order = [];
    for (const tag of [2 ** 31 - 1, 5, undefined, 5]) {
      const data = new Int16Array(count);
      expect(await comm.recv(data, 0, { tag })).toBeUndefined();
      order.push(data.at(-1));
    }
    return order;
  });
  expect(received).toEqual([3, 0, 1, 2]);
});

test('a new tag for each of thousands of messages, and then the first again', () =>
  onVirtualRanks({ shape: 2, instant: true }, async (comm) => {
    for (const tag of [...range(2100), 0, 1]) {
      if (comm.rank === 0) await comm.sendObject(tag, 1, { tag });
      else expect((await comm.recvObject('any', { tag })).value).toBe(tag);
    }
  }));

test.each([1, MIB])('receives from any rank take messages of %i numbers as they come', async (count) => {
  const [received] = await onVirtualRanks({ shape: 4 }, async (comm, _, { sleep }) => {
    const data = new Int16Array(count).fill(comm.rank);
    if (comm.rank > 0) return sleep([0, 900, 100, 500][comm.rank]).then(() => comm.send(data, 0));
    const order = [];
    while (order.length < 3) order.push([(await comm.recv(data, 'any')).peer, data.at(-1)]);
    return order;
  });
  expect(received).toEqual([
    [2, 2],
    [3, 3],
    [1, 1],
  ]);
});

test('the earliest receive that matches a message gets it', async () => {
  const [values] = await onVirtualRanks({ shape: 2 }, async (comm) => {
    if (comm.rank === 1) return Promise.all(range(4).map((i) => comm.sendObject(i, 0)));
    return (await Promise.all([1, 'any', 1, 'any'].map((peer) => comm.recvObject(peer)))).map(({ value }) => value);
  });
  expect(values).toEqual([0, 1, 2, 3]);
});

test('a receive from any rank outlasts those that leave, and fails with the last', async () => {
  const [[first, second]] = await onVirtualRanks({ shape: 3 }, async (comm, _, { sleep, failure }) => {
    if (comm.rank === 2) await sleep(5000).then(() => comm.sendObject('late', 0));
    return comm.rank === 0 && [await comm.recvObject('any'), await failure(comm.recvObject('any'))];
  });
  expect(first).toEqual({ value: 'late', peer: 2 });
  expect(second).toMatchObject({
    code: 'HCCL_E_REMOTE',
    message: expect.stringMatching(/no rank is left that could send/),
  });
});

test('receives from any rank are a deadlock only once nobody can send', async () => {
  const results = await onVirtualRanks({ shape: 3 }, async (comm, _, { sleep, failure, job }) => {
    if (comm.rank === 2) await sleep(8000);
    return { ...(await failure(comm.recvObject('any'))), at: job.now };
  });
  for (const { message, at } of results) {
    expect(message).toMatch(/^deadlock.*a receive from any rank/);
    expect(at).toBeGreaterThan(9000);
  }
});

test('a receive from any rank heeds its timeout, and an abort', async () => {
  const [timedOut] = await onVirtualRanks({ shape: 3 }, (comm, _, { sleep, failure }) =>
    comm.rank === 0 ? failure(comm.recvObject('any', { tag: 4, timeoutMs: 1000 })) : sleep(5000),
  );
  expect(timedOut).toMatchObject({
    code: 'HCCL_E_TIMEOUT',
    ranks: [1, 2],
    message: expect.stringMatching(/with tag 4/),
  });
  const [aborted] = await onVirtualRanks({ shape: 2 }, async (comm, _, { sleep, failure }) =>
    comm.rank === 0 ? (await Promise.all([failure(comm.recvObject('any')), comm.abort()]))[0] : sleep(5000),
  );
  expect(aborted.message).toMatch(/rank 0 aborted/);
});
