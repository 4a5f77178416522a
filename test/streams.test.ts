import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { onRanks, range } from './support/index.js';

test('copies, kernels and collectives follow one another without the host', async () => {
  const results = await onRanks({ shape: 2 }, async (comm, _, { kernels }) => {
    const { device } = comm;
    const [first, second] = [device.createStream(), device.createStream()];
    const [source, array, done] = [8, 8, 1].map((count) => device.alloc('int32', count));
    source.set([1, 2, 3, 4, 5, 6, 7, 8]);
    device.copy(array, source, { stream: first });
    device.launch(kernels, 'reverse', { grid: 2, block: 4, sharedBytes: 16, args: [{ array }], stream: first });
    const start = first.record();
    second.wait(start);
    comm.allReduce(array, { stream: second });
    const end = second.record();
    device.launch(kernels, 'add', { args: [done, 1], stream: second });
    // The event loop does not turn until all of it has happened.
    while (Atomics.load(done, 0) === 0);
    const values = [...array];
    await second.synchronize();
    return [values, end.elapsedMs(start) > 0];
  });
  expect(results).toEqual(range(2).map(() => [[8, 6, 4, 2, 16, 14, 12, 10], true]));
});

test('streams run side by side, and an array in use cannot be freed', async () => {
  const results = await onRanks({ shape: 2 }, async (comm, _, { kernels, assert, failure }) => {
    const { device } = comm;
    const [blocked, open] = [device.createStream(), device.createStream()];
    const [flag, array] = [device.alloc('int32', 1), device.alloc('int32', 2)];
    device.launch(kernels, 'waitFor', { args: [flag], stream: blocked });
    comm.allReduce(array.subarray(1).fill(1), { stream: blocked });
    assert.throws(() => device.free(array), { code: 'HCCL_E_PARA', message: /in use/ });
    assert.throws(() => blocked.record().elapsedMs(blocked.record()), /not been reached/);
    const later = Int32Array.of(2);
    await comm.allReduce(later, { stream: open });
    await device.launch(kernels, 'add', { args: [flag, 1], stream: open });
    await blocked.synchronize();
    const sums = [array[1], later[0]];
    device.free(array);
    assert.throws(() => device.free(array), /already freed/);
    assert.match((await failure(comm.allReduce(array))).message, /freed/);
    assert.deepEqual([...device.alloc('int32', 2)], [0, 0]);
    return [...sums, device.memoryInfo().usedBytes];
  });
  expect(results).toEqual([
    [2, 4, 12],
    [2, 4, 12],
  ]);
});

test('calls on plain arrays take effect in the order of issue, however many are queued', async () => {
  const results = await onRanks({ shape: 2 }, async (comm) => {
    const [a, b, counter] = [Int32Array.of(1), new Int32Array(2), comm.device.alloc('int32', 1).fill(comm.rank)];
    comm.allReduce(a);
    comm.allReduce(a);
    comm.allGather(a, b);
    for (let i = 0; i < 40_000; i++) comm.allReduce(counter, { op: 'max' });
    await comm.destroy();
    return [...b, ...counter];
  });
  expect(results).toEqual([
    [4, 4, 1],
    [4, 4, 1],
  ]);
});

test('if a kernel fails, later work on its stream fails too, up to synchronize', async () => {
  const [result] = await onRanks({ shape: 1 }, async ({ device }, _, { kernels, failure, sleep }) => {
    const [stream, array] = [device.createStream(), device.alloc('int32', 1)];
    const add = (amount) => device.launch(kernels, 'add', { args: [array, amount], stream });
    const failed = failure(device.launch(kernels, 'fail', { grid: 4, stream }));
    add(1);
    await failed;
    await sleep(20);
    add(10);
    const errors = [await failure(stream.synchronize())];
    await add(100);
    for (const name of ['quit', 'missing']) {
      device.launch(kernels, name, { stream });
      errors.push(await failure(stream.synchronize()));
    }
    errors.push(await failure(device.launch(kernels, 'add', { args: [new Int32Array(1)] })));
    await add(1000);
    return [array[0], ...errors.map((error) => error.message)];
  });
  expect(result).toEqual([
    1100,
    ...[/the kernel tripped/, /status 3/, /no function named missing/, /device.alloc/].map((text) =>
      expect.stringMatching(text),
    ),
  ]);
});

test('a collective behind a failed kernel fails its communicator', async () => {
  const results = await onRanks({ shape: 3 }, async (comm, _, { kernels, failure }) => {
    const stream = comm.device.createStream();
    if (comm.rank === 1) comm.device.launch(kernels, 'fail', { stream });
    comm.allReduce(new Float32Array(4), { stream });
    return [(await failure(stream.synchronize())).message, await failure(comm.barrier())];
  });
  for (const [first, later] of results) {
    expect(first).toMatch(/the kernel tripped/);
    expect(later).toMatchObject({ code: 'HCCL_E_REMOTE', ranks: [1], fatal: true });
  }
});

test('sub-communicators are apart from each other and from their parent', async () => {
  const results = await onRanks({ shape: '2x2' }, async (comm) => {
    const { rank } = comm;
    const pair = await comm.subComm(rank < 2 ? [0, 1] : [2, 3]);
    await pair.barrier();
    const told = Int32Array.of(rank);
    await pair.broadcast(told);
    // Twins, with their calls issued in opposite orders on odd and even ranks.
    const twins = [await comm.subComm([3, 2, 1, 0]), await comm.subComm([3, 2, 1, 0])];
    const data = [new Int32Array(1e6).fill(1), new Int32Array(1e6).fill(10)];
    await Promise.all((rank % 2 ? [0, 1] : [1, 0]).map((i) => twins[i].allReduce(data[i])));
    await twins[0].destroy();
    const part = await twins[1].split(rank === 0 ? null : 7, rank === 2 ? -1 : 0);
    await part?.barrier();
    return [
      told[0],
      data[0].at(-1),
      data[1].at(-1),
      part && [part.rank, part.worldRanks, part.localRank, part.localSize],
    ];
  });
  const order = [2, 3, 1];
  expect(results).toEqual([
    [0, 4, 40, null],
    [0, 4, 40, [2, order, 0, 1]],
    [2, 4, 40, [0, order, 0, 2]],
    [2, 4, 40, [1, order, 1, 2]],
  ]);
});

test('local ranks go by position, not by device_id', async () => {
  const device = [4, 7].map((id, rank) => ({ device_id: `${id}`, rank_id: `${rank}` }));
  const rankTable = { status: 'completed', version: '1.0', server_list: [{ server_id: 'a', device }] };
  expect(await onRanks({ rankTable }, (comm) => [comm.localRank, process.env.ASCEND_DEVICE_ID])).toEqual([
    [0, '4'],
    [1, '7'],
  ]);
});

test("a sub-communicator's host-bound call makes its world host-bound", async () => {
  const results = await onRanks({ shape: 2, fabric: 'a2' }, async (world) => {
    const part = await world.split(0);
    await world.stats();
    await part.allReduce(new Float32Array(4e6));
    return (await world.stats()).hostBound;
  });
  expect(results).toEqual([true, true]);
});

test('synchronizeSync waits for plain arrays with no turn of the event loop, and throws for their promises', async () => {
  const results = await onRanks({ shape: 2, bufferSizeMiB: 1 }, async (comm, _, { assert, failure }) => {
    let hasTurned = false;
    queueMicrotask(() => (hasTurned = true));
    const data = new Float32Array(1e6).fill(comm.rank + 1);
    comm.allReduce(data);
    comm.stream.synchronizeSync();
    assert.deepEqual([data[0], data.at(-1), hasTurned], [3, 3, false]);
    assert.match((await failure(comm.group(() => comm.stream.synchronizeSync()))).message, /inside a group/);
    // Nothing handles these promises, and an unhandled rejection would end the rank.
    comm.allReduce(data, { op: 'bor' });
    assert.throws(() => comm.stream.synchronizeSync(), /is for integers/);
    comm.allReduce(new Float32Array(1 + comm.rank));
    assert.throws(() => comm.stream.synchronizeSync(), { diagnostic: 'EI0005' });
    await new Promise((resolve) => setTimeout(resolve, 20));
    return true;
  });
  expect(results).toEqual([true, true]);
});

test('ranks that block on each other are a deadlock', async () => {
  const messages = await onRanks({ shape: 2 }, (comm, _, { assert }) => {
    comm.recv(new Int8Array(1), 1 - comm.rank, { stream: comm.stream });
    assert.throws(() => comm.stream.synchronizeSync(), /deadlock/);
    return 'thrown';
  });
  expect(messages).toEqual(['thrown', 'thrown']);
});

test("a kernel's arguments arrive whole, or are refused", async () => {
  const [result] = await onRanks({ shape: 1 }, async ({ device }, _, { kernels, failure }) => {
    const array = device.alloc('int32', 2);
    const whole = { url: new URL('http://localhost:81'), error: Object.assign(new Error('x'), { code: 7 }) };
    await device.launch(kernels, 'read', { args: [array, whole] });
    const refusal = await failure(device.launch(kernels, 'read', { args: [array, { url: new Headers() }] }));
    return [...array, refusal.message];
  });
  expect(result).toEqual([81, 7, expect.stringContaining('args[1].url is an instance of')]);
});

test('a kernel is found in a CommonJS module that exports an object, and nothing that it inherits is', async () => {
  const directory = mkdtempSync(join(tmpdir(), 'kernels-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const path = join(directory, 'kernels.cjs');
  writeFileSync(path, 'const all = { mark: (_, data) => void (data[0] = 7) }; module.exports = all;');
  const [result] = await onRanks({ shape: 1, args: path }, async ({ device }, path, { failure }) => {
    const data = device.alloc('int32', 1);
    await device.launch(path, 'mark', { args: [data] });
    return [data[0], (await failure(device.launch(path, 'toString'))).message];
  });
  expect(result).toEqual([7, expect.stringContaining('exports no function named toString')]);
});
