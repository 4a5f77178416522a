// Hydra, the mpirun of MPICH, puts no name for its job in the environment. But the proxy that starts a machine's ranks
// has mpirun's own address among its arguments, which is the same on all machines, and which no other job can have.
import { readFileSync } from 'node:fs';

/** Undefined where no ancestor is such a proxy, or there is no /proc to look in. */
export function hydraControlPort(): string | undefined {
  try {
    for (let pid = process.ppid; pid > 0;) {
      const words = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
      const at = words.indexOf('--control-port');
      if (at > 0 && words[0].endsWith('hydra_pmi_proxy')) return words[at + 1];
      pid = Number(/^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]);
    }
  } catch {
    // An ancestor may be another user's, and hidden.
  }
  return undefined;
}
