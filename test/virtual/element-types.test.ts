// Means that would overflow, arrays that know their type, and memory that is seen through two objects.
import { expect, test } from 'vitest';
import { range } from '@hccl/base';
import { decode, encode } from '@hccl/device';
import { onVirtualRanks, VirtualJob } from './job.js';

const INTEGERS = [8, 16, 32, 64].flatMap((bits) => [
  [`int${bits}`, -(2n ** BigInt(bits - 1)), 2n ** BigInt(bits - 1) - 1n],
  [`uint${bits}`, 0n, 2n ** BigInt(bits) - 1n],
]);

test('a mean of integers is the true one, truncated, in every call and under any algorithm', () =>
  onVirtualRanks({ shape: 5 }, async (comm) => {
    for (const [dtype, min, max] of INTEGERS) {
      const termsOf = (rank) => [max, min, max - BigInt(rank), min + BigInt(rank * rank), rank % 2 ? min : max];
      const meansOf = (ranks) =>
        range(5).map((i) => range(ranks).reduce((sum, rank) => sum + termsOf(rank)[i], 0n) / BigInt(ranks));
      const given = async (call, options, length = 5) => {
        const recv = encode(dtype, Array(length).fill(0));
        await comm[call](encode(dtype, termsOf(comm.rank)), recv, { op: 'avg', ...options });
        return decode(dtype, recv).map(BigInt);
      };
      expect(await given('allReduce', { algorithm: 'ring' })).toEqual(meansOf(5));
      expect(await given('reduceScatter', {}, 1)).toEqual([meansOf(5)[comm.rank]]);
      expect(await given('scan', {})).toEqual(meansOf(comm.rank + 1));
      expect(await given('scan', { exclusive: true })).toEqual(comm.rank ? meansOf(comm.rank) : Array(5).fill(0n));
    }
  }));

test.each([2, 3, 7, 8])('a mean of the largest fp16 on %i ranks is finite, and a named algorithm still runs', (shape) =>
  onVirtualRanks({ shape }, async (comm) => {
    const input = encode('fp16', Array(shape).fill([65504, -60000, 1]).flat());
    const mean = input.slice();
    await comm.allReduce(input, mean, { op: 'avg', algorithm: 'ring' });
    // A ring sends only to the next rank, and each of its additions rounds once.
    const { links } = await comm.stats();
    expect(links.filter(({ bytesSent }) => bytesSent > 0).map(({ peer }) => peer)).toEqual([(comm.rank + 1) % shape]);
    const ratios = decode('fp16', mean).map((value, i) => value / decode('fp16', input)[i]);
    for (const ratio of ratios) expect(Math.abs(ratio - 1)).toBeLessThan(shape * 2 ** -11);
    await comm.scan(input, mean, { op: 'avg' });
    expect(mean).toEqual(input);
  }),
);

test('an array that was made for 16-bit floats keeps its type, in its views and in objects too', () =>
  onVirtualRanks({ shape: 2 }, async (comm, _, { failure }) => {
    const allocated = comm.device.alloc('bf16', 2);
    allocated.set(encode('bf16', [1, 1]));
    const encoded = encode('bf16', [1, 1]);
    const received = await comm.broadcastObject(encoded);
    for (const array of [allocated, encoded, received]) {
      await comm.allReduce(array.subarray(1));
      expect(decode('bf16', array)).toEqual([1, 2]);
      expect((await failure(comm.allReduce(array, { dtype: 'fp16' }))).message).toMatch('was made as bf16');
      expect((await failure(comm.allReduce(array, encode('fp16', [0, 0])))).message).toMatch(
        'bf16, but recv holds fp16',
      );
      expect((await failure(comm.device.copy(encode('fp16', [0, 0]), array))).message).toMatch('was made as fp16');
      expect(() => decode('fp16', array)).toThrow('was made as bf16');
    }
    const bare = new Uint16Array(2);
    await comm.allReduce(encoded, bare);
    expect(decode('bf16', bare)).toEqual([2, 4]);
    comm.device.free(allocated);
    const integers = comm.device.alloc('uint16', 2).fill(0x3f80);
    await comm.allReduce(integers);
    expect(integers[0]).toBe(0x7f00);
  }));

test('two objects for one shared memory are one, and two memories that look alike are two', () =>
  onVirtualRanks({ shape: 2 }, async (comm, _, { failure }) => {
    const wasm = new WebAssembly.Memory({ initial: 1, maximum: 2, shared: true });
    const [small, before] = [new SharedArrayBuffer(16), wasm.buffer];
    wasm.grow(1);
    for (const buffers of [
      [small, structuredClone(small)],
      [before, wasm.buffer],
    ]) {
      const [a, b] = buffers.map((buffer) => new Float32Array(buffer, 0, 4).fill(1));
      await comm.group(() => [comm.allReduce(a), comm.allReduce(b)]);
      expect(a[0]).toBe(4);
      expect((await failure(comm.allToAll(a, b))).message).toMatch('overlap');
    }
    const [inbox, outbox] = [0, 1].map(() => new Int32Array(new SharedArrayBuffer(16)));
    const peer = 1 - comm.rank;
    await comm.group(() => [comm.recv(inbox, peer), comm.send(outbox.fill(comm.rank + 1), peer)]);
    expect(inbox[0]).toBe(peer + 1);
  }));

test('only a copy between the host and the device takes the time of their link', async () => {
  const fabric = { extends: 'a2', hostLink: { bandwidthGBps: 0.001, latencyUs: 0 } };
  const job = new VirtualJob({ shape: 1, fabric, instant: true });
  const [times] = await job.run(async ({ device }) => {
    const [a, b, c, d] = [
      device.alloc('uint8', 1000),
      device.alloc('uint8', 1000),
      new Uint8Array(1000),
      new Uint8Array(1000),
    ];
    const times = [];
    for (const [to, from] of [
      [a, b],
      [a, c],
      [c, a],
      [c, d],
    ]) {
      const start = job.now;
      await device.copy(to, from);
      times.push(Math.round(job.now - start));
    }
    return times;
  });
  expect(times).toEqual([0, 1, 1, 0]);
});
