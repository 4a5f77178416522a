// Every call on arrays of fp32, with the same blocks as in driver.h. A case's bytes are those of its larger buffer.
import type { Communicator } from 'hccl-node';
import type { Case } from './obey.js';
import { copyOf, countWrong, fillPattern, type Run, sumOf } from './pattern.js';

export interface Mode {
  plain?: boolean;
  algorithm?: string;
}

export interface Layout {
  rank: number;
  size: number;
  count: number;
  /** By rank. In a V form, blocks are a half and one and a half times the mean, in turn. */
  counts: number[];
  /** What this rank sends to each other in an all-to-all, and receives from it. */
  pairCounts: number[];
  next: number;
  previous: number;
}

export interface Operands extends Layout {
  send: Float32Array;
  recv: Float32Array;
}

export const total = (counts: number[]): number => counts.reduce((sum, count) => sum + count, 0);
export const displsOf = (counts: number[]): number[] => counts.map((_, i) => total(counts.slice(0, i)));
const rotated = (counts: number[], by: number): number[] => [...counts.slice(by), ...counts.slice(0, by)];

const gathered = ({ counts }: Layout): Run[] => counts.map((length, from) => copyOf(from, length));
const passedOn = ({ previous, count }: Layout): Run[] => [copyOf(previous, count)];

/** A V form shares its even form's entry. `block` names the buffer that holds only this rank's block. */
const RESULTS: Record<string, { block?: 'send' | 'recv'; inPlace?: true; runs(layout: Layout): Run[] }> = {
  allReduce: { inPlace: true, runs: ({ size, count }) => [sumOf(size, count)] },
  broadcast: { inPlace: true, runs: ({ count }) => [copyOf(0, count)] },
  reduce: { runs: ({ rank, size, count }) => (rank === 0 ? [sumOf(size, count)] : []) },
  scan: { runs: ({ rank, count }) => [sumOf(rank + 1, count)] },
  exclusiveScan: { runs: ({ rank, count }) => (rank === 0 ? [] : [sumOf(rank, count)]) },
  allGather: { block: 'send', runs: gathered },
  gather: { block: 'send', runs: (layout) => (layout.rank === 0 ? gathered(layout) : []) },
  reduceScatter: {
    block: 'recv',
    runs: ({ rank, size, counts }) => [sumOf(size, counts[rank], displsOf(counts)[rank])],
  },
  scatter: { block: 'recv', runs: ({ rank, counts }) => [copyOf(0, counts[rank], displsOf(counts)[rank])] },
  allToAll: {
    runs: ({ rank, counts, pairCounts }) =>
      pairCounts.map((length, from) => copyOf(from, length, displsOf(rotated(counts, from))[rank])),
  },
  sendRecv: { runs: passedOn },
  sendRecvAny: { runs: passedOn },
  batchSendRecv: { runs: passedOn },
};

type Binder = (operands: Operands) => Case['call'];

function libraryCall(comm: Communicator, name: string, { algorithm }: Mode): Binder {
  return ({ send, recv, counts, pairCounts, next, previous }) => {
    const own =
      name === 'allToAllV' ? { sendCounts: pairCounts, recvCounts: pairCounts } : name.endsWith('V') && { counts };
    const options = own || algorithm ? { ...own, ...(algorithm && { algorithm }) } : undefined;
    const irregular: Record<string, Case['call']> = {
      exclusiveScan: () => comm.scan(send, recv, { exclusive: true }),
      sendRecv: () => Promise.all([comm.send(send, next), comm.recv(recv, previous)]),
      // A tag of its own keeps the receive from taking a message of the next case.
      sendRecvAny: () => Promise.all([comm.send(send, next, { tag: 1 }), comm.recv(recv, 'any', { tag: 1 })]),
      batchSendRecv: () =>
        comm.batchSendRecv([
          { send, peer: next },
          { recv, peer: previous },
        ]),
    };
    return irregular[name] ?? (send === recv ? () => comm[name](send, options) : () => comm[name](send, recv, options));
  };
}

/** `bind` makes the call by another interface than the library's. */
export function collective(
  comm: Communicator,
  name: string,
  bytes: number,
  mode: Mode,
  bind = libraryCall(comm, name, mode),
): Case {
  const { rank, size, device } = comm;
  const count = bytes / 4;
  const swing = name.endsWith('V') ? count / size / 2 : 0;
  const counts = Array.from({ length: size }, (_, r) => count / size + (r % 2 ? swing : -swing));
  const [next, previous] = [(rank + 1) % size, (rank + size - 1) % size];
  const layout = { rank, size, count, counts, pairCounts: rotated(counts, rank), next, previous };
  const { block, inPlace, runs } = RESULTS[name.replace(/V$/, '')];
  function make(buffer: 'send' | 'recv'): Float32Array {
    const length = buffer === block ? counts[rank] : count;
    return mode.plain ? new Float32Array(length) : device.alloc('fp32', length);
  }
  const send = make('send');
  const recv = inPlace ? send : make('recv');
  const call = bind({ ...layout, send, recv });
  return {
    call,
    async check() {
      recv.fill(-1);
      fillPattern(send, rank);
      await call();
      return countWrong(recv, runs(layout));
    },
    free: () => mode.plain || new Set([send, recv]).forEach((array) => device.free(array)),
  };
}
