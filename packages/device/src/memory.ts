import { messageOf } from '@hccl/base';
import { addressSpaceLeft, outOfAddressSpace, THREAD_BYTES } from './address-space.js';

const PAGE = 65536;

// The fixed areas at the bottom of device memory, all the device thread's. The kernels use the first 64 bytes.
/** The arguments of a read through WASI. */
export const IO_WORDS = 64;
/** Working space, which holds nothing from one task to the next. */
export const TILES = PAGE;
export const TILES_BYTES = PAGE;
export const TILE_BYTES = 16 * 1024;
export const INBOX = 2 * PAGE;
/** Small enough to stay in a core's own cache between a read and its reduction. */
export const INBOX_BYTES = 324 * 1024;
export const HEAP_START = 16 * PAGE;

const MOST_PAGES = 65536;
const LEAST_PAGES = 4096;
/** The device thread, a compute worker, and as much again for the program itself. */
const THREADS_TO_COME = 3;

/** Reserves device memory. It never grows, so views of it stay valid; a page costs nothing until it is touched. */
export function reserveMemory(): WebAssembly.Memory {
  const room = addressSpaceLeft() - THREADS_TO_COME * THREAD_BYTES;
  let problem = 'too little address space is left';
  // A machine with little memory refuses to promise 4 GiB.
  for (let pages = MOST_PAGES; pages >= LEAST_PAGES; pages /= 2) {
    try {
      if (pages * PAGE <= room) return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    } catch (error) {
      problem = messageOf(error);
    }
  }
  throw outOfAddressSpace(`device memory could not be reserved (${problem})`);
}

/** The last page stays unused, so that no address plus a length wraps round 32 bits. */
export const heapEnd = (memory: WebAssembly.Memory): number => memory.buffer.byteLength - PAGE;
