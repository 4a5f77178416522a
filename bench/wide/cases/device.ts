// Kernels, copies, memory and streams, and what a program would do without them.
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Communicator } from 'hccl-node';
import type { Case } from '../../drivers/obey.js';
import { copyOf, countWrong, fillPattern, PERIOD } from '../../drivers/pattern.js';
import { giving, type Makers } from './maker.js';

const BLOCK = 256;
const FACTOR = -1;
/** The launcher compiles it beside this bundle. */
const KERNELS = new URL('./cases/kernels.js', import.meta.url);

/** The loops get their constants as arguments, since a bundle would read its own from memory at every step. */
const KERNEL_WORK: Record<
  string,
  { loop(data: Float32Array, block: number, factor: number): void; expected(i: number): number }
> = {
  scale: {
    loop(data, _, factor) {
      for (let i = 0; i < data.length; i++) data[i] *= factor;
    },
    expected: (i) => FACTOR * (i % PERIOD),
  },
  reverse: {
    loop(data, block) {
      const tile = new Float32Array(block);
      for (let at = 0; at < data.length; at += block) {
        for (let i = 0; i < block; i++) tile[i] = data[at + i];
        for (let i = 0; i < block; i++) data[at + i] = tile[block - 1 - i];
      }
    },
    expected: (i) => (i ^ (BLOCK - 1)) % PERIOD,
  },
};

const computing = (name: string, data: Float32Array, call: Case['call']): Case => ({
  call,
  async check() {
    fillPattern(data, 0);
    await call();
    return data.reduce((wrong, value, i) => wrong + Number(value !== KERNEL_WORK[name].expected(i)), 0);
  },
});

/** Each of `to` and `from` is `plain` or `device`. */
export function copying(
  { device }: Communicator,
  bytes: number,
  to: string,
  from: string,
  copy: (to: Float32Array, from: Float32Array) => unknown,
): Case {
  const arrays = [to, from].map((memory) =>
    memory === 'plain' ? new Float32Array(bytes / 4) : device.alloc('fp32', bytes / 4),
  );
  const call = () => copy(arrays[0], arrays[1]);
  return {
    call,
    async check() {
      arrays[0].fill(-1);
      fillPattern(arrays[1], 1);
      await call();
      return countWrong(arrays[0], [copyOf(1, bytes / 4)]);
    },
    free: () => [to, from].forEach((memory, i) => memory === 'plain' || device.free(arrays[i])),
  };
}

export const DEVICE: Makers = {
  kernel({ device }, bytes, name) {
    const data = device.alloc('fp32', bytes / 4);
    const options = {
      grid: data.length / BLOCK,
      block: BLOCK,
      sharedBytes: name === 'reverse' ? 4 * BLOCK : 0,
      args: [data, FACTOR],
    };
    return { ...computing(name, data, () => device.launch(KERNELS, name, options)), free: () => device.free(data) };
  },
  loop(_, bytes, name) {
    const data = new Float32Array(bytes / 4);
    return computing(name, data, () => KERNEL_WORK[name].loop(data, BLOCK, FACTOR));
  },

  copy: (comm, bytes, to, from) => copying(comm, bytes, to, from, (dst, src) => comm.device.copy(dst, src)),
  set: (comm, bytes) => copying(comm, bytes, 'plain', 'plain', (dst, src) => dst.set(src)),

  // Both write to the array, since memory that is never touched costs nothing.
  alloc: ({ device }, bytes) =>
    giving([0, 1], () => {
      const array = device.alloc('fp32', bytes / 4);
      const ends = [array.at(-1), array.fill(1)[0]];
      device.free(array);
      return ends;
    }),
  newArray: (_, bytes) =>
    giving([0, 1], () => {
      const array = new Float32Array(bytes / 4);
      return [array.at(-1), array.fill(1)[0]];
    }),

  events({ device }) {
    const [first, second] = [device.createStream(), device.createStream()];
    return giving(true, async () => {
      const earlier = first.record();
      second.wait(earlier);
      const later = second.record();
      await later.synchronize();
      return later.elapsedMs(earlier) >= 0;
    });
  },
  /** The stream's work is one small copy. `method` is `synchronize` or `synchronizeSync`. */
  stream(comm, bytes, method) {
    const stream = comm.device.createStream();
    return copying(comm, bytes, 'device', 'device', (dst, src) => {
      void comm.device.copy(dst, src, { stream });
      return stream[method]();
    });
  },

  /** The least that asking another thread for anything costs. */
  echo() {
    const echo =
      "import('node:worker_threads').then(({ parentPort: port }) => port.on('message', (value) => port.postMessage(value)))";
    const worker = new Worker(echo, { eval: true });
    worker.unref();
    const call = () => {
      worker.postMessage(7);
      return once(worker, 'message');
    };
    return { ...giving([7], call), free: () => worker.terminate() };
  },
};
