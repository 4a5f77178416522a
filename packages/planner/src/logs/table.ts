// What the readers of benchmark logs find in one: tables of times, and whatever the log says about each.
import type { Source } from '@hccl/files';
import { COLLECTIVES, type Collective } from '@hccl/schedule';

export interface TableRow {
  bytes: number;
  timeUs: number;
  /** As the log names them, if it does. */
  dtype?: string;
  op?: string;
  /** As the log prints it. */
  rateGBps?: number;
  /** Bus bandwidth over algorithm bandwidth, where both are printed precisely enough. */
  busFactor?: number;
}

/** What a table is of. Each is as it was written, and has not been checked. */
export interface Labels {
  collective?: string;
  shape?: string;
  algo?: string;
}

export interface Table extends Labels {
  /** A CSV file may be of either. */
  vendor: 'hccl' | 'nccl' | undefined;
  rows: TableRow[];
  hosts?: string[];
  hasWrongResults?: boolean;
}

export interface LogReading {
  source: Source;
  note(text: string): void;
}

/** Reads a name such as `AllReduce`, `all_reduce` or `sendrecv`. */
export function operationNamed(word: string): Collective | 'sendRecv' | undefined {
  const plain = word
    .replace(/[\s_-]/g, '')
    .toLowerCase()
    .replace('alltoallvc', 'alltoallv')
    .replace('all2all', 'alltoall');
  return [...COLLECTIVES, 'sendRecv' as const].find((each) => each.toLowerCase() === plain);
}
