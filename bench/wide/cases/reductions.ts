// An all-reduce of each type by each op, on device arrays.
import type { DType, ReduceOptions, TypedArray } from 'hccl-node';
import { COMBINE } from '../../../packages/bench/src/combine.js';
import { entryPoint } from '../../package-under-test.js';
import { type Makers, range } from './maker.js';

const { decode, encode } = await entryPoint('index');

const PERIOD = 7;
/** On four ranks, every result of these is exact in every type. */
const inputOf = (rank: number, i: number): number => 1 + ((((i + 1) * (rank + 1)) % PERIOD) % 3);

const bytesOf = (array: TypedArray): Buffer => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

export const REDUCTIONS: Makers = {
  reduction(comm, bytes, type, op) {
    const dtype = type as DType;
    const period = encode(
      dtype,
      range(PERIOD).map((i) => inputOf(comm.rank, i)),
    );
    const [send, recv] = range(2).map(() => comm.device.alloc(dtype, bytes / period.BYTES_PER_ELEMENT));
    bytesOf(send).fill(bytesOf(period));
    function expected(i: number): number {
      const result = range(comm.size)
        .map((rank) => inputOf(rank, i))
        .reduce(COMBINE[op as keyof typeof COMBINE]);
      if (op !== 'avg') return result;
      return dtype.includes('int') ? Math.trunc(result / comm.size) : result / comm.size;
    }
    const options = { op } as ReduceOptions;
    const call = () => comm.allReduce(send, recv, options);
    return {
      call,
      /** The first period must be right, and the rest must repeat it. */
      async check() {
        bytesOf(recv).fill(0xee);
        await call();
        const first = recv.subarray(0, PERIOD);
        const wrong = decode(dtype, first).filter((value, i) => Number(value) !== expected(i)).length;
        return wrong + Number(!bytesOf(recv).equals(Buffer.alloc(bytes, bytesOf(first))));
      },
      free: () => [send, recv].forEach((array) => comm.device.free(array)),
    };
  },
};
