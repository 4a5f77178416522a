// Is a profile's compute, as we read it, what the profiler's own totals say?
import { largest, messageOf } from '@hccl/base';
import { computeOfAscendProfile } from '@hccl/workload';
import { digits, printTable, verdict } from '../common.js';
import { profiles } from './measurements.js';

/** A profile at level 0 does not say how many ranks its job had. That has no bearing on its compute. */
const RANKS = 8;

export async function profiledCompute(): Promise<void> {
  const rows: string[][] = [];
  const errors: number[] = [];
  for (const folder of profiles) {
    try {
      for (const { rank, readUs, statedUs } of await computeOfAscendProfile(folder, RANKS)) {
        errors.push(100 * Math.abs(readUs / statedUs - 1));
        rows.push([`${folder}, rank ${rank}`, ...[readUs, statedUs, errors.at(-1)].map(digits)]);
      }
    } catch (error) {
      console.log(`refused: ${messageOf(error)}`);
    }
  }
  printTable(['profile', 'read (us)', 'its own total (us)', 'error (%)'], rows);
  console.log(`worst (%): ${verdict(largest(errors), 5)}`);
}
