// Arrays that change under a call, and arrays that two threads see.
import { expect, test } from 'vitest';
import { onRanks, range } from './support/index.js';

test('a buffer that is detached or shrunk under a call fails it on all ranks, and no other array is touched', async () => {
  const results = await onRanks({ shape: 2 }, async (world, _, { failure }) => {
    const peer = 1 - world.rank;
    const calls = {
      alone: (comm, lost) => comm.allReduce(lost),
      'as input': (comm, lost) => comm.allReduce(lost, new Int32Array(4)),
      'as output': (comm, lost) => comm.allGather(new Int32Array(2), lost),
      sent: (comm, lost) =>
        Promise.all([comm.send(lost, peer, { stream: comm.stream }), comm.recv(new Int32Array(4), peer)]),
      received: (comm, lost) => Promise.all([comm.send(new Int32Array(4), peer), comm.recv(lost, peer)]),
      fused: (comm, lost, beside) => comm.group(() => [comm.allReduce(lost), comm.allReduce(beside)]),
    };
    const losses = {
      detached: (buffer) => structuredClone(buffer, { transfer: [buffer] }),
      shrunk: (buffer) => buffer.resize(4),
    };
    const outcomes = [];
    for (const [call, make] of Object.entries(calls)) {
      for (const [loss, lose] of Object.entries(losses)) {
        const comm = await world.split(0);
        const buffer = new ArrayBuffer(16, loss === 'shrunk' ? { maxByteLength: 16 } : undefined);
        const beside = new Int32Array(4).fill(5);
        // Until this is done, the call behind it has not read its input.
        comm.allReduce(new Int32Array(2e6)).catch(() => {});
        const made = make(comm, new Int32Array(buffer).fill(1), beside);
        if (world.rank === 1) lose(buffer);
        const { ranks, message } = await failure(made.then(() => comm.barrier()));
        outcomes.push({ call, loss, ranks, message, sound: beside.every((value) => value === 5 || value === 10) });
      }
    }
    return outcomes;
  });
  const outcome = { ranks: [1], message: expect.stringMatching(/detached|shrunk/), sound: true };
  expect(results).toMatchObject(range(2).map(() => range(12).map(() => outcome)));
});

test('a copy into a detached buffer fails', async () => {
  const [error] = await onRanks({ shape: 1 }, ({ device }, _, { failure }) => {
    const lost = new Int32Array(4);
    const copying = device.copy(lost, device.alloc('int32', 4));
    structuredClone(lost.buffer, { transfer: [lost.buffer] });
    return failure(copying);
  });
  expect(error).toMatchObject({ code: 'HCCL_E_PARA', message: expect.stringMatching(/detached/) });
});

test('a kernel on a shared array sees the result of the call before it', async () => {
  const results = await onRanks({ shape: 2 }, async (comm, _, { kernels, spin }) => {
    const data = new Int32Array(new SharedArrayBuffer(4));
    const seen = new Set();
    for (let tries = 0; tries < 10; tries++) {
      data[0] = 3;
      comm.allReduce(data);
      const adding = comm.device.launch(kernels, 'add', { args: [data, 100] });
      // The host is what copies the result out, so a kernel that did not wait for it would now run first.
      spin(20);
      await adding;
      seen.add(data[0]);
    }
    return [...seen];
  });
  expect(results).toEqual([[106], [106]]);
});

test('a swap that loses its buffer fails as any other call does, and a detached array is refused', async () => {
  const results = await onRanks({ shape: 2 }, async (comm, _, { failure }) => {
    const [data, peer] = [new Int32Array(4), 1 - comm.rank];
    const swap = comm.group(() => [comm.send(data, peer), comm.recv(data, peer)]);
    if (comm.rank === 0) return failure(swap);
    structuredClone(data.buffer, { transfer: [data.buffer] });
    return [await failure(swap), await failure(comm.allReduce(data))];
  });
  const dropped = { code: 'HCCL_E_REMOTE', ranks: [1], fatal: true };
  const refused = { code: 'HCCL_E_PARA', fatal: false, message: expect.stringMatching(/is detached/) };
  expect(results).toMatchObject([dropped, [dropped, refused]]);
});
