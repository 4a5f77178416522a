import { obtain, range, sum } from '@hccl/base';
import { bytesIn, type TypedArray } from '@hccl/device';
import type { CallOptions, Communicator } from '@hccl/runtime';
import { blockCount, type Problem, traitsOf } from '@hccl/schedule';
import type { BenchJob } from './job.js';
import { compareWith, fillWith, TestData } from './test-data.js';

interface Block {
  index: number;
  array: TypedArray;
}

/** One collective at one size: this rank's buffers, the call, and the check of its result. */
export class Workload {
  private readonly send: TypedArray;
  private readonly recv: TypedArray;
  private readonly inputs: Block[];
  private readonly outputs: Block[];
  private readonly owned: TypedArray[];
  private readonly data: TestData;
  private readonly periods = new Map<string, Uint8Array>();

  constructor(
    private readonly comm: Communicator,
    private readonly job: BenchJob,
    private readonly problem: Problem,
    inPlace: boolean,
  ) {
    const { rank, size, device } = comm;
    const { inputs, outputs, reduces, dimensions } = traitsOf(problem.collective);
    const held = [inputs(rank, size, problem.root), outputs(rank, size, problem.root)];
    const lengthOf = (blocks: number[]): number => sum(blocks.map((block) => blockCount(problem, block)));
    const cut = (array: TypedArray, blocks: number[]): Block[] =>
      blocks.map((index, i) => ({
        index,
        array: array.subarray(lengthOf(blocks.slice(0, i)), lengthOf(blocks.slice(0, i + 1))),
      }));
    const shares = problem.collective === 'broadcast' || (inPlace && dimensions < 2);
    const larger = held[0].length > held[1].length ? held[0] : held[1];
    this.owned = (shares ? [larger] : held).map((blocks) => device.alloc(job.dtype, lengthOf(blocks)));
    const [whole] = this.owned;
    const within = (blocks: number[]): TypedArray =>
      blocks.length === 1 ? cut(whole, larger)[larger.indexOf(blocks[0])].array : whole;
    [this.send, this.recv] = shares ? held.map(within) : this.owned;
    [this.inputs, this.outputs] = [cut(this.send, held[0]), cut(this.recv, held[1])];
    this.data = new TestData(job.dtype, reduces ? job.op : undefined, size);
  }

  /** Spoils the output, so that a result left by an earlier call cannot pass, and writes the input. */
  prepare(): void {
    for (const { array } of this.outputs) fillWith(bytesIn(array), Uint8Array.of(0xff));
    for (const { index, array } of this.inputs)
      fillWith(
        array,
        obtain(this.periods, `in ${index}`, () => this.data.input(this.comm.rank, index)),
      );
  }

  call(given: CallOptions): Promise<void> {
    const { comm, send, recv, problem } = this;
    const options = { ...given, dtype: this.job.dtype, op: this.job.op, root: problem.root };
    const { collective } = problem;
    const countsOf = (blocks: Block[]): number[] => blocks.map(({ array }) => array.length);
    if (this.job.collective === 'sendRecv') {
      const { rank, size } = comm;
      const items = [
        { send, peer: (rank + 1) % size },
        { recv, peer: (rank + size - 1) % size },
      ];
      return comm.batchSendRecv(items, options);
    }
    if (collective === 'broadcast') return comm.broadcast(recv, options);
    if (collective === 'allToAllV')
      return comm.allToAllV(send, recv, {
        ...options,
        sendCounts: countsOf(this.inputs),
        recvCounts: countsOf(this.outputs),
      });
    if (collective !== 'allGatherV' && collective !== 'reduceScatterV')
      return (comm[collective] as Communicator['gather'])(send, recv, options);
    return comm[collective](send, recv, {
      ...options,
      counts: range(comm.size).map((block) => blockCount(problem, block)),
    });
  }

  /** How many elements of the result are wrong. */
  check(): number {
    return sum(
      this.outputs.map(({ index, array }) => {
        const { wrong, first } = compareWith(
          array,
          obtain(this.periods, `out ${index}`, () => this.data.expected(index)),
          this.job.dtype,
        );
        if (first && this.job.check > 1)
          console.error(`rank ${this.comm.rank}, block ${index}: ${wrong} wrong; ${first}`);
        return wrong;
      }),
    );
  }

  free(): void {
    for (const array of this.owned) this.comm.device.free(array);
  }
}
