import { HcclError, messageOf } from '@hccl/cluster';

const PAGE = 65536;

// The fixed areas at the bottom of device memory, all the device thread's. The kernels use the first 64 bytes.
/** The arguments of a read through WASI. */
export const IO_WORDS = 64;
export const TILES = PAGE;
export const TILE_BYTES = 16 * 1024;
export const INBOX = 2 * PAGE;
/** Small enough to stay in a core's own cache between a read and its reduction. */
export const INBOX_BYTES = 324 * 1024;
export const HEAP_START = 16 * PAGE;

/** Reserves device memory. It never grows, so views of it stay valid; a page costs nothing until it is touched. */
export function reserveMemory(): WebAssembly.Memory {
  let problem: unknown;
  // A machine with little memory refuses to promise 4 GiB.
  for (let pages = 65536; pages >= 8192; pages /= 2) {
    try {
      return new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    } catch (error) {
      problem = error;
    }
  }
  throw new HcclError(
    'HCCL_E_OOM',
    `device memory could not be reserved (${messageOf(problem)}). Under a limit on virtual memory (ulimit -v), ` +
      'start Node with --disable-wasm-trap-handler, which needs far less address space',
    { diagnostic: 'EI0011' },
  );
}

/** The last page stays unused, so that no address plus a length wraps round 32 bits. */
export const heapEnd = (memory: WebAssembly.Memory): number => memory.buffer.byteLength - PAGE;
