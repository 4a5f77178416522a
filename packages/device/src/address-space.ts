// Under `ulimit -v`, V8 ends the whole process if a new thread finds no room, so we must look before we start one.
import { readFileSync } from 'node:fs';
import { HcclError, MIB } from '@hccl/base';

/** What a worker thread reserves, with a small code range, for its heap and its malloc arenas. */
export const THREAD_BYTES = 512 * MIB;

/** How much more virtual memory this process may reserve. Only Linux enforces a limit. */
export function addressSpaceLeft(): number {
  if (process.platform !== 'linux') return Infinity;
  try {
    const limit = /^Max address space +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'));
    if (!limit) return Infinity;
    const usedKiB = /^VmSize:\s+(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'))![1];
    return Number(limit[1]) - 1024 * Number(usedKiB);
  } catch {
    // A sandbox may hide /proc.
    return Infinity;
  }
}

export const outOfAddressSpace = (problem: string): HcclError =>
  new HcclError(
    'HCCL_E_OOM',
    `${problem}. Under a limit on virtual memory (ulimit -v), raise it, or ` +
      'start Node with --disable-wasm-trap-handler, which needs far less address space',
    { diagnostic: 'EI0011' },
  );
