// What the readers of benchmark logs find in one: tables of times, and whatever the log says about each.
import type { Source } from '@hccl/files';
import { DTYPE_ALIASES } from '@hccl/base';
import { COLLECTIVES, type Collective } from '@hccl/schedule';

export type Operation = Collective | 'sendRecv';

/** All is as the log prints it, and what it does not print is left out. */
export interface TableRow {
  bytes: number;
  timeUs: number;
  /** Elements in one rank's block. */
  count?: number;
  dtype?: string;
  op?: string;
  root?: number;
  algbwGBps?: number;
  busbwGBps?: number;
  /** Which of nccl-tests' two runs had their results checked. */
  checked?: 'both' | 'outOfPlace';
  isWrong?: boolean;
}

/** One of the lines under "Using devices". */
export interface Device {
  rank: number;
  /** Its communicator, under NCCL_TESTS_SPLIT. */
  group: number;
  host: string;
  number: number;
  busId?: string;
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
  /** The lines that lead up to the rows: commands, variables and the benchmark's banner. */
  preamble?: string[];
  devices?: Device[];
  /** Whether dots stand for the rest of the devices. */
  isListShortened?: boolean;
  /** Where the log counts its ranks, and does not say which server each is on. */
  ranks?: number;
  /** With -C 1, nccl-tests prints how long the host took to launch a call, in place of the call's time. */
  hasCpuTimes?: boolean;
  /** Whether the benchmark found wrong results, perhaps in none of these rows. */
  hasFailed?: boolean;
}

export interface LogReading {
  source: Source;
  note(text: string): void;
}

const OPERATIONS = new Map([...COLLECTIVES, 'sendRecv' as const].map((each) => [each.toLowerCase(), each]));

/** Reads a name such as `AllReduce`, `all_reduce` or `sendrecv`. */
export const operationNamed = (word: string): Operation | undefined =>
  OPERATIONS.get(
    word
      .replace(/[\s_-]/g, '')
      .toLowerCase()
      .replace('alltoallvc', 'alltoallv')
      .replace('all2all', 'alltoall'),
  );

export function dtypeOf(row: TableRow): string {
  const name = row.dtype?.toLowerCase() ?? 'fp32';
  return Object.hasOwn(DTYPE_ALIASES, name) ? DTYPE_ALIASES[name] : name;
}

/** The benchmarks have types that we lack, such as those of 8 bits. */
export const elementBytesIn = (row: TableRow): number => Number(/64|32|16/.exec(dtypeOf(row))?.[0] ?? 8) / 8;

/** How many of its blocks make up a row's size. Undefined where it has no count. */
export const blocksIn = (row: TableRow): number | undefined =>
  row.count ? row.bytes / row.count / elementBytesIn(row) : undefined;
