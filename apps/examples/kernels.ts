import type { KernelThread } from 'hccl-node';

export function saxpy(
  { blockId, blockSize, threadId }: KernelThread,
  a: number,
  b: number,
  x: Float32Array,
  y: Float32Array,
): void {
  const i = blockId * blockSize + threadId;
  if (i < x.length) y[i] = a * x[i] + b;
}

/** Each block adds up its elements as a tree in shared memory. `yield` is the block's barrier. */
export function* blockSum(
  { blockId, blockSize, threadId, shared }: KernelThread,
  x: Float64Array,
  sums: Float64Array,
): Generator<void> {
  const partial = new Float64Array(shared);
  partial[threadId] = x[blockId * blockSize + threadId] ?? 0;
  yield;
  for (let stride = blockSize / 2; stride >= 1; stride /= 2) {
    if (threadId < stride) partial[threadId] += partial[threadId + stride];
    yield;
  }
  if (threadId === 0) sums[blockId] = partial[0];
}
