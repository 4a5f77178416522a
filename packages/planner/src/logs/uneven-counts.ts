// What each rank sends to each other in alltoallv_perf, which nccl-tests and rccl-tests both have, with different patterns.
import { range, sum } from '@hccl/base';
import { elementBytesIn, type LogReading, type Table, type TableRow } from './table.js';

/** In elements. */
export type CountOf = (from: number, to: number) => number;

const ALIGNMENT_BYTES = 16;
const SPREAD = /(?:ALLTOALLV_SPREAD=["']?|mode=generated .* spread=)([\d.]+)/;

/** A block grows with the distance to its receiver. At a spread of 0 all are equal, and at 1 a rank keeps nothing. */
function ofNccl(row: TableRow, ranks: number, spread: number): CountOf {
  const elementBytes = elementBytesIn(row);
  const blockBytes = row.count! * elementBytes;
  const counts = range(ranks).map((distance) => {
    const bytes = (1 - spread) * blockBytes + (spread * 2 * distance * blockBytes) / (ranks - 1);
    return (Math.floor(bytes / ALIGNMENT_BYTES) * ALIGNMENT_BYTES) / elementBytes;
  });
  return (from, to) => counts[(to - from + ranks) % ranks];
}

/** A block grows with the sum of its two ranks, and the smallest also takes what is left. */
function ofRccl(row: TableRow, ranks: number): CountOf {
  const count = Math.floor(row.bytes / elementBytesIn(row) / ranks);
  const unit = Math.floor((2 * count) / ranks);
  const rest = count * ranks - (unit * ranks * (ranks - 1)) / 2;
  return (from, to) => ((from + to) % ranks === 0 ? rest : ((from + to) % ranks) * unit);
}

/** By row. Undefined for a table of any other benchmark. */
export function unevenCounts(table: Table, ranks: number, { source, note }: LogReading): CountOf[] | undefined {
  const { vendor, rows, preamble = [] } = table;
  const mentions = (sign: RegExp): boolean => preamble.some((line) => sign.test(line));
  if (vendor !== 'nccl' || mentions(/# hccl-node /)) return undefined;
  if (mentions(/rccl|\bAMD\b/i)) return rows.map((row) => ofRccl(row, ranks));
  if (rows.some(({ count }) => !count))
    throw source.refuse('its sizes come from NCCL_TESTS_ALLTOALLV_MATRIX_FILE, which is not in the log');
  const [, stated] = preamble.map((line) => SPREAD.exec(line)).findLast(Boolean) ?? [];
  const countsAt = (spread: number): CountOf[] => rows.map((row) => ofNccl(row, ranks, spread));
  if (stated !== undefined) return countsAt(Math.min(1, Number(stated)));
  // Each block is rounded down, so the printed size tells one spread from another.
  const givesSizes = (spread: number): boolean =>
    countsAt(spread).every(
      (countOf, i) => sum(range(ranks).map((to) => countOf(0, to))) * elementBytesIn(rows[i]) === rows[i].bytes,
    );
  if (givesSizes(1)) return countsAt(1);
  if (!givesSizes(0))
    throw source.refuse(
      "its sizes are not those of alltoallv_perf's default; put the line that sets NCCL_TESTS_ALLTOALLV_SPREAD above it",
    );
  note('its sizes are those of NCCL_TESTS_ALLTOALLV_SPREAD=0, so its blocks are taken to be equal');
  return countsAt(0);
}
