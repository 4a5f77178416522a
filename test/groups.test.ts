import { expect, test } from 'vitest';
import { onRanks, range } from './support/index.js';

test('a group fuses small calls, and keeps the order of those that share memory', async () => {
  const results = await onRanks({ shape: 3 }, async (comm, _, { assert, failure }) => {
    const { rank, device } = comm;
    const make = (i, count) => ((i + rank) % 2 ? device.alloc('int32', count) : new Int32Array(count));
    const sums = Array.from({ length: 300 }, (_, i) => make(i, i % 7).fill(i + rank));
    const gathers = [1, 2].map((count) => [make(count, count).fill(10 * count + rank), make(count + 1, 3 * count)]);
    const [twice, passed, large] = [Int32Array.of(1), new Int32Array(1), new Int32Array(1e5).fill(1)];
    await comm.group(() => {
      comm.recv(passed, (rank + 2) % 3);
      sums.forEach((array, i) => comm.allReduce(array, { op: i % 2 ? 'sum' : 'max' }));
      for (const [send, recv] of gathers) comm.allGather(send, recv);
      comm.group(() => comm.allReduce(twice));
      comm.allReduce(twice);
      comm.allReduce(large);
      comm.send(Int32Array.of(rank), (rank + 1) % 3);
    });
    sums.forEach((array, i) => assert(array.every((value) => value === (i % 2 ? 3 * i + 3 : i + 2))));
    const doomed = device.alloc('int32', 1);
    const refused = [
      comm.group(() => [comm.allReduce(doomed), device.free(doomed)]),
      comm.group(async () => {}),
      comm.group(() => [comm.allReduce(twice), comm.allReduce(null)]),
    ];
    for (const group of refused) assert.equal((await failure(group)).code, 'HCCL_E_PARA');
    const last = await failure(comm.barrier({ algorithm: 'auto' }).then(() => comm.allReduce(new Int32Array(rank))));
    return [
      ...gathers.map(([, recv]) => [...recv]),
      twice[0],
      passed[0],
      large.at(-1),
      last.message.match(/call \d+/)[0],
    ];
  });
  // A bundle each of sums, maxima and gathers, the large sum and the barrier come before the last call.
  expect(results).toEqual([2, 0, 1].map((from) => [[10, 11, 12], [20, 20, 21, 21, 22, 22], 9, from, 3, 'call 6']));
});

test('calls of a group that share memory take effect in order, whatever their kind, communicator or stream', async () => {
  const results = await onRanks({ shape: '2x2' }, async (world) => {
    const { rank, device } = world;
    const [row, column] = [await world.split(rank >> 1), await world.split(rank & 1)];
    const [next, previous] = [(rank + 1) % 4, (rank + 3) % 4];
    const outcomes = [];
    for (const count of [1, 300_000]) {
      // Ranks need not share memory alike, nor hold it in the same kind of array.
      const make = (value) => (rank % 2 ? device.alloc('int32', count) : new Int32Array(count)).fill(value);
      const [grid, relayed, sent, got, own] = [make(2 ** rank), make(0), make(rank), make(0), make(1)];
      const [streamed, other] = [make(1), rank === 0 ? own : make(1)];
      await world.group(() => {
        row.allReduce(grid);
        column.allReduce(grid);

        world.send(make(rank + 1), next);
        world.recv(relayed, previous);
        world.allReduce(relayed);

        world.send(sent, next);
        world.broadcast(sent, { root: 3 });
        world.recv(got, previous);

        for (const stream of [device.createStream(), device.createStream()]) world.allReduce(streamed, { stream });

        world.allReduce(own);
        world.allReduce(other);
      });
      outcomes.push([grid, relayed, sent, got, streamed, other].map((array) => array.at(-1)));
    }
    return outcomes;
  });
  expect(results).toEqual(range(4).map((rank) => range(2).map(() => [15, 10, 3, (rank + 3) % 4, 16, 7])));
});

test('a call that needs the result of a failed call in its group fails too', async () => {
  const results = await onRanks({ shape: 2 }, async (world, _, { failure }) => {
    const [first, second] = [await world.split(0), await world.split(0)];
    const data = new Int32Array(2);
    let later;
    await failure(
      world.group(() => {
        first.allReduce(data, { op: world.rank ? 'max' : 'min' }).catch(() => {});
        later = failure(second.allReduce(data));
      }),
    );
    return (await later).fatal;
  });
  expect(results).toEqual([true, true]);
});

test('a swap in a group does not wait for a large send from before the group', async () => {
  const results = await onRanks({ shape: 2 }, async (comm) => {
    const peer = 1 - comm.rank;
    const [early, swapped, last] = [10, 20, 0].map((value) => new Int32Array(400_000).fill(value + comm.rank));
    const sending = comm.send(early, peer);
    await comm.group(() => [comm.send(swapped, peer), comm.recv(swapped, peer), comm.recv(last, peer)]);
    await sending;
    return [swapped.at(-1), last.at(-1)];
  });
  expect(results).toEqual([
    [11, 21],
    [10, 20],
  ]);
});
