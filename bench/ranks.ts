// The rank programs of accuracy.ts and costs.ts.
import { setTimeout as sleep } from 'node:timers/promises';
import { median, MiB } from './common.js';

/** Gives the median time of `action` from a barrier, in ms, after untimed runs. */
async function timed(comm, action, runs = 3, untimed = 1) {
  const times = [];
  for (let i = -untimed; i < runs; i++) {
    await comm.barrier();
    const start = performance.now();
    await action();
    if (i >= 0) times.push(performance.now() - start);
  }
  return median(times);
}

export function spin(_, ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}

const residentMiB = () => process.memoryUsage.rss() / MiB;
const peakMiB = () => process.resourceUsage().maxRSS / 1024;

const PARTS = {
  stopwatch(comm, { collective, algorithm, bytes }) {
    const data = comm.device.alloc('fp32', bytes / 4);
    const recv = collective === 'gather' ? comm.device.alloc('fp32', comm.size * data.length) : data;
    return timed(comm, () => comm[collective](data, recv, { algorithm }));
  },

  /** The first `pairs` ranks of one half each send to their twin in the other. */
  async pairs(comm, { pairs, bytes }) {
    const [half, data] = [comm.size / 2, comm.device.alloc('uint8', bytes)];
    const transfer = () => comm[comm.rank < half ? 'send' : 'recv'](data, (comm.rank + half) % comm.size);
    const ms = await timed(comm, () => comm.rank % half < pairs && transfer());
    // Rank 0 paces the uplink, so it must not leave early.
    await comm.barrier();
    return ms;
  },

  async allReduce(comm, { bytes, runs }) {
    const data = comm.device.alloc('fp32', bytes / 4).fill(1);
    const ms = await timed(comm, () => comm.allReduce(data, { op: 'max' }), runs, 2);
    if (data.some((value) => value !== 1)) throw new Error('wrong result');
    return { ms };
  },

  /** Only rank 0 is busy, so that the other rank shows whether it has to wait. */
  async overlap(comm) {
    const data = comm.device.alloc('fp32', MiB);
    const stream = comm.device.createStream();
    const alone = await timed(comm, () => comm.allReduce(data));
    const beside = (work) => timed(comm, () => Promise.all([comm.allReduce(data), comm.rank === 0 && work()]));
    const host = await beside(() => spin(null, alone));
    const kernel = await beside(() => comm.device.launch(import.meta.url, 'spin', { args: [alone], stream }));
    const longHost = await beside(() => spin(null, 3 * alone));
    return { alone, host, kernel, longHost };
  },

  async idle(comm) {
    await comm.allReduce(new Float32Array(1024));
    await sleep(2000);
    const [start, cpu] = [performance.now(), process.cpuUsage()];
    await sleep(5000);
    const { user, system } = process.cpuUsage(cpu);
    return { residentMiB: residentMiB(), cpuPercent: (user + system) / (performance.now() - start) / 10 };
  },

  async late(comm) {
    const data = comm.device.alloc('fp32', 256 * MiB).fill(1);
    const before = residentMiB();
    if (comm.rank === 1) await sleep(3000);
    await comm.allReduce(data);
    if (data.at(-1) !== comm.size) throw new Error('wrong result');
    return { grownMiB: peakMiB() - before, beyondMiB: peakMiB() - 1024 };
  },
};

export default (comm, args) => PARTS[args.part](comm, args);
