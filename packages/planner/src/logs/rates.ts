// Holds a table against itself: each time against its bandwidth, and the ranks against its counts and bus bandwidths.
import { plural } from '@hccl/base';
import { traitsOf } from '@hccl/schedule';
import { blocksIn, type LogReading, type Operation, type Table, type TableRow } from './table.js';

/** nccl-tests prints rates to two decimals, and the longest times to two digits. */
const RATE_TOLERANCE = { share: 0.05, absoluteGBps: 0.011 };
/** The least rate whose two decimals give a time to within 10%. */
const TELLING_GBPS = 0.05;
/** If more of the rows than this disagree with their rates, the table is not what it seems. */
const MAX_ODD_SHARE = 0.25;
/** A time that gives this many times the printed rate is in another unit. */
const OTHER_UNIT_RATIO = 100;
/** Older releases of hccl_test count a GB as 2^30 bytes. */
const OLD_HCCL_SHARE = 1e9 / 2 ** 30;
/** hccl_test prints the size that was asked for, and may round each rank's block up to 128 elements. */
const HCCL_PADDING_BYTES = 128 * 8;

export function timeFitsRate(bytes: number, timeUs: number, rateGBps: number): boolean {
  const error = Math.abs(bytes / timeUs / 1000 - rateGBps);
  return timeUs > 0 && error <= RATE_TOLERANCE.share * rateGBps + RATE_TOLERANCE.absoluteGBps;
}

const hasBlocks = (operation: Operation): boolean => operation !== 'sendRecv' && traitsOf(operation).dimensions > 0;
const isTelling = ({ algbwGBps = 0 }: TableRow): boolean => algbwGBps >= TELLING_GBPS;

/** Until 2020, nccl-tests left a rank's own block out of algbw, which was then the same as busbw. */
const hasOldRates = ({ algbwGBps, busbwGBps }: TableRow, operation: Operation): boolean =>
  algbwGBps === busbwGBps && (operation === 'allGather' || operation === 'reduceScatter');

function timesFromRates(rows: TableRow[], { source, note }: LogReading): TableRow[] {
  const telling = rows.filter(isTelling);
  const cause = "its times are those of the host's launches (-C 1)";
  if (telling.length === 0) throw source.refuse(`${cause}, and its bandwidths are too small to give the calls' own`);
  const lost = rows.length - telling.length;
  const rest = lost > 0 ? `, without ${plural(lost, 'row')} where those have too few digits` : '';
  note(`${cause}, so the calls' own are worked out from its bandwidths${rest}`);
  return telling.map((row) => ({ ...row, timeUs: row.bytes / row.algbwGBps! / 1000 }));
}

function withPadding(row: TableRow, ranks: number): TableRow {
  const { bytes, timeUs, algbwGBps = 0 } = row;
  const moved = Math.round(algbwGBps * timeUs * 1000);
  const isPadded =
    !timeFitsRate(bytes, timeUs, algbwGBps) && moved > bytes && moved <= bytes + ranks * HCCL_PADDING_BYTES;
  return isPadded ? { ...row, bytes: moved } : row;
}

/** The rows whose times can be trusted. */
export function checkedRows(table: Table, operation: Operation, ranks: number, reading: LogReading): TableRow[] {
  if (table.hasCpuTimes) return timesFromRates(table.rows, reading);
  const mayBePadded = table.vendor === 'hccl' && hasBlocks(operation);
  const rows = mayBePadded ? table.rows.map((row) => withPadding(row, ranks)) : table.rows;
  const fits = (row: TableRow): boolean => {
    const { bytes, timeUs, algbwGBps } = row;
    if (algbwGBps === undefined || timeFitsRate(bytes, timeUs, algbwGBps)) return true;
    if (table.vendor === 'hccl') return timeFitsRate(bytes * OLD_HCCL_SHARE, timeUs, algbwGBps);
    return hasOldRates(row, operation) && timeFitsRate(bytes * (1 - 1 / (blocksIn(row) ?? ranks)), timeUs, algbwGBps);
  };
  const sound = rows.filter(fits);
  const odd = rows.filter((row) => !fits(row));
  if (odd.length === 0) return rows;
  const { bytes, timeUs, algbwGBps } = odd.at(-1)!;
  const example = `${bytes} bytes at ${algbwGBps} GB/s cannot take ${timeUs} us`;
  if (odd.length <= MAX_ODD_SHARE * (odd.length + sound.filter(isTelling).length)) {
    reading.note(`the time and the bandwidth disagree in ${plural(odd.length, 'row')}, left out: ${example}`);
    return sound;
  }
  const hint = table.vendor === 'nccl' ? '; if it was run with -C 1, keep the heading that says cputime' : '';
  throw reading.source.refuse(
    bytes / timeUs / 1000 > OTHER_UNIT_RATIO * algbwGBps!
      ? `its times are not in microseconds, as ${example}; use a newer benchmark, or give them as CSV${hint}`
      : `its times disagree with its bandwidths, as ${example}${hint}`,
  );
}

export interface Range {
  min: number;
  max: number;
}

/** Bus bandwidth over algorithm bandwidth, as closely as the printed digits give it. */
export function busFactorIn(rows: TableRow[]): Range | undefined {
  const { algbwGBps = 0, busbwGBps } = rows.reduce((a, b) => (b.algbwGBps! > a.algbwGBps! ? b : a));
  if (busbwGBps === undefined || algbwGBps < TELLING_GBPS) return undefined;
  // Rates from 1000 on lose a decimal.
  const error = (rate: number): number => 0.0051 + rate * 5e-5;
  return {
    min: (busbwGBps - error(busbwGBps)) / (algbwGBps + error(algbwGBps)),
    max: (busbwGBps + error(busbwGBps)) / (algbwGBps - error(algbwGBps)),
  };
}

/** How many ranks the rows can be of. Undefined if they cannot be of this operation on any number. */
export function ranksShown({ rows, ranks }: Table, operation: Operation): Range | undefined {
  const last = rows.at(-1)!;
  // An uneven call's size is not a multiple of its count.
  const blocks = hasBlocks(operation) && operation !== 'allToAllV' ? Math.round(blocksIn(last) ?? 0) : 0;
  const counted = blocks > 1 ? blocks : ranks;
  if (counted) return { min: counted, max: counted };
  const factor = busFactorIn(rows);
  const any = { min: 1, max: Infinity };
  if (!factor || hasOldRates(last, operation)) return any;
  // The factor is `limit` × (ranks − 1) ÷ ranks, or 1 where there is no limit.
  const limit = hasBlocks(operation) ? 1 : operation === 'allReduce' ? 2 : 0;
  if (limit === 0) return factor.min <= 1 && factor.max >= 1 ? any : undefined;
  const ranksAt = (value: number): number => (value < limit ? limit / (limit - value) : Infinity);
  const [min, max] = [Math.ceil(ranksAt(factor.min)), Math.floor(ranksAt(factor.max))];
  return min <= max && min < Infinity ? { min, max } : undefined;
}
