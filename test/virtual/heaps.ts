// A WebAssembly memory reserves gigabytes of address space until it is collected, so virtual ranks reuse theirs.
import { Allocator, createHeap } from '@hccl/device';

/** 256 MiB. */
const PAGES = 4096;

const spare = [];

export const takeHeap = () => spare.pop() ?? createHeap(PAGES);

export function returnHeap(heap) {
  const { start, end } = new Allocator('host', heap).untouched;
  Buffer.from(heap.memory.buffer).fill(0, 0, start).fill(0, end);
  heap.frontiers.fill(0);
  spare.push(heap);
}
