// Reads one row of a table of nccl-tests, rccl-tests or hccl_test. A launcher may have put anything in front of it.
import { timeFitsRate } from './rates.js';
import type { TableRow } from './table.js';

export interface WholeRow {
  vendor: 'hccl' | 'nccl';
  row: TableRow;
  /** nccl-tests runs each call out of place and then in place, but rccl-tests can leave either out. */
  isHalf?: boolean;
  isWrongInPlace?: boolean;
}

/** A row that breaks off. nccl-tests prints `start` before it runs the call, so other output often comes before the rest. */
export interface BrokenRow {
  start: string;
}

const NUMBER = String.raw`\d+(?:\.\d+)?(?:e[-+]?\d+)?`;
const IS_NUMBER = new RegExp(`^${NUMBER}$`);
const HCCL_ROW = new RegExp(
  String.raw`(?<![\d.])(\d+)\s*\|\s*(${NUMBER})\s*\|\s*(${NUMBER}|inf)\s*\|(?:\s*(${NUMBER}|inf)\s*\|)?\s*(success|failed|null)\b`,
  'i',
);
const HCCL_ROW_START = /(?<![\d.])\d+\s+\|[\s\d.|]*[a-z]*\s*$/i;
const NCCL_ROW_START =
  /(?<![\d.])(\d+)\s+(\d+)\s+(u?int\d+|half|float|double|b?float\d+|bf16|b?fp?8\w*)\b(?:\s+(sum|prod|max|min|avg|mulsum|none))?/;
const NCCL_ROW_REST = new RegExp(String.raw`(?<![\w.-])${NUMBER}\s+\d+\.\d+\s+\d+\.\d+\s+(?:N/A|\d).*`);
const ROOT = /^\s+(-1|\d+(?![\d.]))/;
/** Time, algbw, busbw and wrong elements. */
const HALF_CELLS = 4;
/**
 * A count of a million or more has an exponent. Older releases print the largest rounding error here instead, which
 * rccl-tests marks with a star if it is too large.
 */
const WRONG_ELEMENTS = /^[1-9]\d*$|^[1-9][\d.]*e\+(0[6-9]|[1-9]\d)$|\*$/;

const isHalfAt = (cells: string[], at: number): boolean =>
  cells.length >= at + HALF_CELLS && cells.slice(at, at + HALF_CELLS - 1).every((cell) => IS_NUMBER.test(cell));

function readNcclRow(line: string, match: RegExpExecArray): WholeRow | BrokenRow {
  const [head, size, count, dtype, op] = match;
  const bytes = Number(size);
  const rest = line.slice(match.index + head.length);
  const cells = rest.trim().split(/\s+/);
  // Older releases print a root only where there is one, and a long time is a whole number too.
  const [rootText = ''] = ROOT.exec(rest) ?? [];
  const fitsAt = (at: number): boolean => timeFitsRate(bytes, Number(cells[at]), Number(cells[at + 1]));
  const root = rootText && (fitsAt(1) || !fitsAt(0)) ? Number(cells.shift()) : undefined;
  if (!isHalfAt(cells, 0)) return { start: head + rootText };
  const [timeUs, algbwGBps, busbwGBps] = cells.map(Number);
  // With -I 1, four cells of statistics follow each half.
  const second = [2 * HALF_CELLS, HALF_CELLS].find((at) => isHalfAt(cells, at));
  const [wrong, wrongInPlace] = [0, second].map((at) => (at === undefined ? '' : cells[at + HALF_CELLS - 1]));
  const checked = wrong !== '0' || !wrongInPlace ? undefined : wrongInPlace === 'N/A' ? 'outOfPlace' : 'both';
  const isWrong = WRONG_ELEMENTS.test(wrong);
  return {
    vendor: 'nccl',
    row: { bytes, timeUs, count: Number(count), dtype, op, root, algbwGBps, busbwGBps, checked, isWrong },
    isHalf: second === undefined,
    isWrongInPlace: WRONG_ELEMENTS.test(wrongInPlace),
  };
}

/** `start` is that of a row that broke off on an earlier line. Undefined for a line that is no row. */
export function readRow(line: string, start?: string): WholeRow | BrokenRow | undefined {
  const [, size, time, algbw, busbw, check] = (line.includes('|') && HCCL_ROW.exec(line)) || [];
  if (check) {
    const [bytes, timeUs, algbwGBps, busbwGBps] = [size, time, algbw, busbw].map(Number);
    const rates = { algbwGBps: algbwGBps || undefined, busbwGBps: busbwGBps || undefined };
    return { vendor: 'hccl', row: { bytes, timeUs, ...rates, isWrong: check.toLowerCase() === 'failed' } };
  }
  const match = NCCL_ROW_START.exec(line);
  if (match) return readNcclRow(line, match);
  const [rest] = (start && NCCL_ROW_REST.exec(line)) || [];
  return rest ? readRow(`${start} ${rest}`) : undefined;
}

/** Other tables have such lines too, so this means something only under a row of hccl_test. */
export const beginsHcclRow = (line: string): boolean => HCCL_ROW_START.test(line);
