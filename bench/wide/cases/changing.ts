// Calls whose sizes are new each time, as those of experts are. With `same` they do the same work on the mean sizes.
import type { Communicator } from 'hccl-node';
import { total } from '../../drivers/collectives.js';
import { copyOf, countWrong, fillPattern, type Run, sumOf } from '../../drivers/pattern.js';
import { type Makers, range } from './maker.js';

/** The size of the block that one rank sends to another in this call. */
type Share = (from: number, to: number) => number;
type Varied = (
  comm: Communicator,
  send: Float32Array,
  recv: Float32Array,
  share: Share,
) => [Promise<unknown>, () => Run[]];

const CALLS: Record<string, Varied> = {
  allReduce(comm, send, recv, share) {
    const count = share(0, 0);
    return [comm.allReduce(send.subarray(0, count), recv.subarray(0, count)), () => [sumOf(comm.size, count)]];
  },
  allGatherV(comm, send, recv, share) {
    const counts = range(comm.size).map((from) => share(from, 0));
    return [
      comm.allGatherV(send.subarray(0, counts[comm.rank]), recv.subarray(0, total(counts)), { counts }),
      () => counts.map((length, from) => copyOf(from, length)),
    ];
  },
  allToAllV(comm, send, recv, share) {
    const sendCounts = range(comm.size).map((to) => share(comm.rank, to));
    const recvCounts = range(comm.size).map((from) => share(from, comm.rank));
    const start = (from: number) => total(range(comm.rank).map((to) => share(from, to)));
    return [
      comm.allToAllV(send.subarray(0, total(sendCounts)), recv.subarray(0, total(recvCounts)), {
        sendCounts,
        recvCounts,
      }),
      () => recvCounts.map((length, from) => copyOf(from, length, start(from))),
    ];
  },
};

/** Steps of this length visit every value below a power of two before one comes again. */
const STRIDE = 40_503;

export const CHANGING: Makers = {
  changing(comm, bytes, name, sizes) {
    const mean = bytes / 4 / (name === 'allReduce' ? 1 : comm.size);
    const [send, recv] = [fillPattern(new Float32Array(bytes / 2), comm.rank), new Float32Array(bytes / 2)];
    let made = 0;
    const share: Share = (from, to) => {
      const pair = from * comm.size + to;
      // Each pair has a stride of its own, and each lap shifts the pairs against each other.
      const step = made * (STRIDE + 2 * pair) + pair * Math.floor(made / mean);
      return sizes === 'same' ? mean : mean / 2 + (step % mean);
    };
    function start() {
      made++;
      return CALLS[name](comm, send, recv, share);
    }
    return {
      call: () => start()[0],
      async check() {
        recv.fill(-1);
        const [done, runs] = start();
        await done;
        return countWrong(recv, runs());
      },
    };
  },
};
