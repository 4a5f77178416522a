// The memory that holds a call's tensors in the sidecar.
import { processAdapter } from '@hccl/runtime';

/** The rest is left for the rounds of calls, and for the gaps between buffers. */
const MAX_SHARE_OF_FREE = 1 / 8;

/** Device memory saves two copies. A buffer too large for it is a plain array, which the runtime stages in rounds. */
export function takeBuffer(bytes: number): Uint8Array {
  const adapter = processAdapter();
  const fits = bytes > 0 && bytes <= adapter.device.memoryInfo().freeBytes * MAX_SHARE_OF_FREE;
  return fits ? adapter.allocUnzeroed(bytes) : new Uint8Array(bytes);
}

export function releaseBuffer(buffer: Uint8Array): void {
  const { device } = processAdapter();
  if (buffer.buffer === device.buffer) device.free(buffer);
}
