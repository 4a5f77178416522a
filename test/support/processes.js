import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** A zombie does not count: in a container, nothing may be there to collect it. */
export function isRunning(pid) {
  try {
    const state = existsSync('/proc/self')
      ? readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]
      : execFileSync('ps', ['-o', 'stat=', '-p', String(pid)]).toString();
    return !state.trim().startsWith('Z');
  } catch {
    return false;
  }
}
