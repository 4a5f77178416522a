// The kernels that are timed.
import type { KernelThread } from 'hccl-node';

export function scale({ blockId, blockSize, threadId }: KernelThread, data: Float32Array, factor: number): void {
  data[blockId * blockSize + threadId] *= factor;
}

/** Reverses each block through its shared memory, which needs the barrier. */
export function* reverse({ blockId, blockSize, threadId, shared }: KernelThread, data: Float32Array): Generator<void> {
  const tile = new Float32Array(shared);
  tile[threadId] = data[blockId * blockSize + threadId];
  yield;
  data[blockId * blockSize + threadId] = tile[blockSize - 1 - threadId];
}
