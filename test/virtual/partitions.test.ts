// Between machines, a refused connection may be a death or a firewall, and only a death may lower the quorum.
import { expect, test } from 'vitest';
import { VirtualJob } from './job.js';

const SEEDS = [1, 2, 3];

/** `machines` has each rank's. Gives the ranks that each goes on with, once `harm` has struck. */
function shrinkAfter(machines, seed, harm) {
  const hosts = machines.map((machine) => `10.0.0.${machine + 1}`);
  const job = new VirtualJob({ shape: machines.length, hosts, seed, tls: false, heartbeatTimeoutMs: 3000 });
  job.after(2000, () => harm(job));
  return job.run(async (comm, _, { failure, sleep }) => {
    while ((await failure(comm.allReduce(new Int32Array(4)))) === 'resolved') await sleep(100);
    const next = await comm.shrink().catch((error) => error);
    if (next instanceof Error) return /no quorum|without it/.exec(next.message)[0];
    await next.barrier();
    await sleep(1000);
    await Promise.all([comm.destroy(), next.destroy()]);
    await sleep(2000);
    return String(next.worldRanks);
  });
}

test.each(SEEDS)('behind a firewall that resets, only the majority goes on (seed %i)', async (seed) => {
  expect(await shrinkAfter([0, 0, 1], seed, (job) => job.wallOff([2]))).toEqual(['0,1', '0,1', 'no quorum']);
  const outcomes = await shrinkAfter([0, 0, 1, 1, 2], seed, (job) => job.wallOff([0, 1]));
  expect(outcomes).toEqual(['no quorum', 'no quorum', '2,3,4', '2,3,4', '2,3,4']);
});

test.each(SEEDS)('ranks that are killed on other machines count as gone, however many (seed %i)', async (seed) => {
  const killAllBut = (survivors) => (job) =>
    job.processes.forEach((process, rank) => survivors.includes(rank) || process.kill());
  expect((await shrinkAfter([0, 0, 0, 0, 0, 0, 0, 1], seed, killAllBut([7])))[7]).toBe('7');
  expect((await shrinkAfter([0, 0, 1, 1, 2, 2], seed, killAllBut([4, 5]))).slice(4)).toEqual(['4,5', '4,5']);
});

test('a rank that slept through a partition does not take the end of the majority for its death', async () => {
  const outcomes = await shrinkAfter([0, 0, 1], 1, (job) => {
    const { processes } = job;
    processes[2].pause();
    job.wallOff([2]);
    // It heals once the majority has shrunk, and before that ends its job.
    job.after(1500, () => processes.forEach(({ transport }) => transport.rejectedBy.clear()));
    job.after(3500, () => processes[2].resume());
  });
  expect(outcomes.slice(0, 2)).toEqual(['0,1', '0,1']);
  expect(outcomes[2]).toMatch(/no quorum|without it/);
});

test('between machines, nothing is readable on the wire unless TLS is turned off', async () => {
  const isReadable = async (options) => {
    const job = new VirtualJob({ shape: 2, hosts: ['10.0.0.1', '10.0.0.2'], ...options });
    const packets = [];
    job.network.onPacket = (packet) => packets.push(packet);
    await job.run((comm) => comm.broadcastObject('training data'));
    return Buffer.concat(packets).includes('training data');
  };
  expect(await isReadable({})).toBe(false);
  expect(await isReadable({ env: { HCCL_TLS: '0' } })).toBe(true);
});
