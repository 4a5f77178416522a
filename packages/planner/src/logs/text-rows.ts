// Reads one row of a table of nccl-tests, rccl-tests or hccl_test. A launcher may have put anything in front of it.
import type { TableRow } from './table.js';

export type RowReading =
  | { vendor: 'hccl' | 'nccl'; row: TableRow; hasWrongResult: boolean }
  /** It begins as a row does, and breaks off. */
  | 'broken';

const NUMBER = String.raw`\d+(?:\.\d+)?(?:e[-+]?\d+)?`;
const HCCL_ROW = new RegExp(
  String.raw`(?<![\d.])(\d+)\s*\|\s*(${NUMBER})\s*\|\s*(?:${NUMBER}|inf)\s*\|\s*(success|failed|null)\b`,
  'i',
);
const HCCL_ROW_START = /(?<![\d.])\d+\s+\|[\s\d.|]*[a-z]*\s*$/i;
const NCCL_ROW_START = /(?<![\d.])(\d+)\s+\d+\s+(u?int\d+|half|float|double|b?float\d+|bf16|b?fp?8\w*)\b(.*)$/;
/** Time, algbw, busbw and errors, out of place and then in place. */
const HALF_CELLS = 4;
/** Rates are printed to two decimals, so only one above this gives a ratio to a percent. */
const PRECISE_GBPS = 2;
const RATE_TOLERANCE = { share: 0.02, absoluteGBps: 0.011 };

const isNumber = (cell: string | undefined): boolean => new RegExp(`^${NUMBER}$`).test(cell ?? '');

function timeFitsRate(bytes: number, [time, rate]: string[]): boolean {
  const error = Math.abs(bytes / Number(time) / 1000 - Number(rate));
  return Number(time) > 0 && error <= RATE_TOLERANCE.share * Number(rate) + RATE_TOLERANCE.absoluteGBps;
}

function readNcclRow([, size, dtype, rest]: RegExpExecArray, halves: number): RowReading {
  const bytes = Number(size);
  const cells = rest.trim().split(/\s+/);
  const op = /^[a-z]+$/i.test(cells[0]) ? cells.shift() : undefined;
  // Older releases print a root only where there is one.
  const mayBeRoot = /^-?\d+$/.test(cells[0]);
  if (mayBeRoot && (timeFitsRate(bytes, cells.slice(1)) || !timeFitsRate(bytes, cells))) cells.shift();
  if (cells.length < halves * HALF_CELLS || !cells.slice(0, HALF_CELLS - 1).every(isNumber)) return 'broken';
  const [timeUs, algbw, busbw] = cells.map(Number);
  const row = {
    bytes,
    timeUs,
    dtype,
    op,
    rateGBps: algbw,
    busFactor: algbw > PRECISE_GBPS ? busbw / algbw : undefined,
  };
  // Older releases print the largest rounding error there, which is no count.
  return { vendor: 'nccl', row, hasWrongResult: /^[1-9]\d*\*?$/.test(cells[HALF_CELLS - 1]) };
}

/** `halves` is 1 if the table has no columns for in-place calls. Undefined for a line that is no row. */
export function readRow(line: string, halves: number): RowReading | undefined {
  const [, bytes, timeUs, check] = HCCL_ROW.exec(line) ?? [];
  if (check)
    return {
      vendor: 'hccl',
      row: { bytes: Number(bytes), timeUs: Number(timeUs) },
      hasWrongResult: check === 'failed',
    };
  const start = NCCL_ROW_START.exec(line);
  if (start) return readNcclRow(start, halves);
  return HCCL_ROW_START.test(line) ? 'broken' : undefined;
}
