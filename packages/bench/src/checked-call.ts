// One collective at one size: this rank's buffers, the call, and the check of its result.
import { bytesIn, getOrInsert, range, runningTotals, sum, type TypedArray } from '@hccl/base';
import type { Stream } from '@hccl/device';
import type { Communicator } from '@hccl/runtime';
import { blockCount, traitsOf, type Problem } from '@hccl/schedule';
import type { BenchJob } from './job.js';
import type { Timed } from './stopwatch.js';
import { compareWith, fillWith, SPOILT, TestData } from './test-data.js';

interface Block {
  index: number;
  array: TypedArray;
}

const countsOf = (blocks: Block[]): number[] => blocks.map(({ array }) => array.length);

export class CheckedCall {
  private readonly send: TypedArray;
  private readonly recv: TypedArray;
  private readonly inputs: Block[];
  private readonly outputs: Block[];
  private readonly allocated: TypedArray[] = [];
  private readonly data: TestData;
  /** One period of each block's values, by block. */
  private readonly periods = { input: new Map<number, Uint8Array>(), expected: new Map<number, Uint8Array>() };

  constructor(
    private readonly comm: Communicator,
    private readonly job: Pick<BenchJob, 'collective' | 'dtype' | 'op' | 'check'>,
    private readonly problem: Problem,
    inPlace: boolean,
  ) {
    const { rank, size } = comm;
    const { inputs, outputs, reduces, dimensions } = traitsOf(problem.collective);
    const sent = inputs(rank, size, problem.root);
    const received = outputs(rank, size, problem.root);
    const isAllToAll = dimensions === 2;
    if (problem.collective === 'broadcast' || (inPlace && !isAllToAll)) {
      const larger = sent.length > received.length ? sent : received;
      const whole = this.allocate(larger);
      const partFor = (blocks: number[]): TypedArray =>
        blocks.length === 1 ? this.cut(whole, larger)[larger.indexOf(blocks[0])].array : whole;
      this.send = partFor(sent);
      this.recv = partFor(received);
    } else {
      this.send = this.allocate(sent);
      this.recv = this.allocate(received);
    }
    this.inputs = this.cut(this.send, sent);
    this.outputs = this.cut(this.recv, received);
    this.data = new TestData(job.dtype, reduces ? job.op : undefined, size);
  }

  prepare(): void {
    for (const { array } of this.outputs) fillWith(bytesIn(array), SPOILT);
    for (const { index, array } of this.inputs) {
      const period = getOrInsert(this.periods.input, index, () => this.data.input(this.comm.rank, index));
      fillWith(array, period);
    }
  }

  run(algorithm: string | undefined, stream?: Stream): Promise<void> {
    const { comm, send, recv, problem, job } = this;
    const { rank, size } = comm;
    const options = { algorithm, stream, dtype: job.dtype, op: job.op, root: problem.root };
    switch (job.collective) {
      case 'sendRecv': {
        const [next, previous] = [(rank + 1) % size, (rank + size - 1) % size];
        return comm.batchSendRecv(
          [
            { send, peer: next },
            { recv, peer: previous },
          ],
          options,
        );
      }
      case 'broadcast':
        return comm.broadcast(recv, options);
      case 'allToAllV':
        return comm.allToAllV(send, recv, {
          ...options,
          sendCounts: countsOf(this.inputs),
          recvCounts: countsOf(this.outputs),
        });
      case 'gatherV':
      case 'scatterV':
      case 'allGatherV':
      case 'reduceScatterV': {
        const counts = range(size).map((block) => blockCount(problem, block));
        return comm[job.collective](send, recv, { ...options, counts });
      }
      default:
        return (comm[job.collective] as Communicator['gather'])(send, recv, options);
    }
  }

  /** The call with one algorithm, for a stopwatch. */
  using(algorithm: string | undefined): Timed {
    return { prepare: () => this.prepare(), run: () => this.run(algorithm), check: () => this.check() };
  }

  /** How many elements of the result are wrong. */
  check(): number {
    return sum(this.outputs.map((block) => this.checkBlock(block)));
  }

  free(): void {
    for (const array of this.allocated) this.comm.device.free(array);
  }

  private checkBlock({ index, array }: Block): number {
    const expected = getOrInsert(this.periods.expected, index, () => this.data.expected(index));
    const { wrong, first } = compareWith(array, expected, this.job.dtype);
    if (first && this.job.check > 1) console.error(`rank ${this.comm.rank}, block ${index}: ${wrong} wrong; ${first}`);
    return wrong;
  }

  private allocate(blocks: number[]): TypedArray {
    const array = this.comm.device.alloc(this.job.dtype, sum(blocks.map((block) => blockCount(this.problem, block))));
    this.allocated.push(array);
    return array;
  }

  private cut(array: TypedArray, blocks: number[]): Block[] {
    const ends = runningTotals(blocks.map((block) => blockCount(this.problem, block)));
    return blocks.map((index, i) => ({ index, array: array.subarray(ends[i - 1] ?? 0, ends[i]) }));
  }
}
