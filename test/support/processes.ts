import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

/** The letter that `ps` shows; undefined if there is no such process. */
function stateOf(pid) {
  try {
    const state = existsSync('/proc/self')
      ? readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]
      : execFileSync('ps', ['-o', 'stat=', '-p', String(pid)]).toString();
    return state.trim()[0];
  } catch {
    return undefined;
  }
}

/** A zombie does not count: in a container, nothing may be there to collect it. */
export const isRunning = (pid) => (stateOf(pid) ?? 'Z') !== 'Z';

export const isStopped = (pid) => stateOf(pid) === 'T';
