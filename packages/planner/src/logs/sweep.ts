// Turns the text of a benchmark's log into sweeps: times of one collective on one cluster, over a range of sizes.
import { linesOf } from '@hccl/files';
import { clamp, DTYPE_ALIASES, messageOf, printable, range, show } from '@hccl/base';
import { parseShape, shapeOf, type Topology } from '@hccl/cluster';
import { CALL_NAMES } from '@hccl/fabric';
import type { Collective } from '@hccl/schedule';
import { busFactor, maxRanksPredicted } from '../sizes.js';
import type { DataKind } from '../vendors/call.js';
import { findCsvHeader, readCsvLog } from './csv-log.js';
import { operationNamed, type Labels, type LogReading, type Table, type TableRow } from './table.js';
import { readTextLog } from './text-log.js';

export interface Measurement {
  bytes: number;
  timeUs: number;
  elementBytes: number;
  data: DataKind;
  /** Of an uneven all-to-all: how many elements one rank sends to another. */
  countOf?: (from: number, to: number) => number;
}

/** A job that ran as several communicators at once, as under NCCL_TESTS_SPLIT. */
export interface Split {
  world: Topology;
  /** Each communicator's ranks in `world`. The sweep's topology is the shape of the first. */
  groups: number[][];
}

export interface Sweep {
  file: string;
  vendor: Table['vendor'];
  operation: Collective | 'sendRecv';
  /** Of one communicator. */
  topology: Topology;
  /** By server of `topology`, where the log lists all of them and its times are of no others. Names may repeat. */
  hosts?: string[];
  split?: Split;
  /** One of our names. */
  algorithm: string;
  /** Whether the benchmark's own check of the data failed. Rows that failed it are not among the points. */
  hasWrongResults?: boolean;
  points: Measurement[];
}

/** More would take long to predict, and say no more. */
const MAX_POINTS = 64;
const MAX_SWEEP_BYTES = 2 ** 44;
const TIME_RANGE_US = [1e-3, 1e12];
const BUS_FACTOR_TOLERANCE = 0.05;
/** A time that gives this many times the printed rate is in another unit. */
const MAX_RATE_RATIO = 100;
const FORCED_ALGORITHM = /\b([HN]CCL_ALGO)(?:=["']?\w| set by environment)/;
const EXAMPLES = { collective: 'allreduce', shape: '2x8' };

/** Such as `polaris-2x4-all_reduce.log`. The longest name wins, as "reduce" is part of others. */
function labelsInName(file: string): Labels {
  const name = file.replace(/^.*[/\\]/, '');
  const words = name.split(/[^a-z]+/i);
  const phrases = [4, 3, 2, 1].flatMap((length) => words.map((_, at) => words.slice(at, at + length).join('')));
  const shapes = name.match(/(?<![\dx])\d+(x\d+){1,2}(?![\dx])/gi) ?? [];
  const collective = phrases.filter(operationNamed).sort((a, b) => b.length - a.length)[0];
  return { collective, shape: shapes.length === 1 ? shapes[0] : undefined };
}

/** The first releases of nccl-tests print milliseconds, and count the bytes of some collectives in another way. */
function checkUnit({ bytes, timeUs, rateGBps }: TableRow, source: LogReading['source']): void {
  if (!rateGBps || bytes / timeUs / 1000 < MAX_RATE_RATIO * rateGBps) return;
  const row = `${bytes} bytes at ${rateGBps} GB/s cannot take ${timeUs} us`;
  throw source.refuse(`its times are not in microseconds, as ${row}; use a newer nccl-tests, or give them as CSV`);
}

function pointsOf(rows: TableRow[], { source, note }: LogReading): Measurement[] {
  const odd = rows.find(
    ({ bytes, timeUs }) => bytes > MAX_SWEEP_BYTES || timeUs !== clamp(timeUs, TIME_RANGE_US[0], TIME_RANGE_US[1]),
  );
  if (odd) throw source.refuse(`a row says that ${odd.bytes} bytes took ${odd.timeUs} us, which cannot be`);
  const sorted = rows.toSorted((a, b) => a.bytes - b.bytes);
  checkUnit(sorted.at(-1)!, source);
  const count = Math.min(rows.length, MAX_POINTS);
  if (rows.length > count) note(`${count} of a table's ${rows.length} rows are used, spread over its sizes`);
  return range(count).map((i) => {
    const row = sorted[Math.round((i * (rows.length - 1)) / Math.max(1, count - 1))];
    const { bytes, timeUs, dtype: given = 'fp32', op = 'sum' } = row;
    const dtype = Object.hasOwn(DTYPE_ALIASES, given) ? DTYPE_ALIASES[given] : given;
    const bits = Number(/64|32|16/.exec(dtype)?.[0] ?? 8);
    return { bytes, timeUs, elementBytes: Math.min(bits / 8, 2 ** Math.floor(Math.log2(bytes))), data: { dtype, op } };
  });
}

function sweepOf(file: string, table: Table, given: Labels, reading: LogReading): Sweep {
  const { source, note } = reading;
  const named = labelsInName(file);
  const label = (key: 'collective' | 'shape'): string | undefined => table[key] ?? given[key] ?? named[key];
  const unknown = (['collective', 'shape'] as const).filter((key) => label(key) === undefined);
  if (unknown.length > 0) {
    const example = unknown.map((key) => `${key}=${EXAMPLES[key]}`).join();
    throw source.refuse(
      `neither it nor its name gives the ${unknown.join(' or the ')}; add that as in ${printable(file)}@${example}`,
    );
  }
  const operation = operationNamed(label('collective')!);
  if (!operation)
    throw source.refuse(`${show(label('collective'))} is not a collective; there are ${CALL_NAMES.join(', ')}`);
  let topology: Topology;
  try {
    topology = parseShape(label('shape')!);
    if (given.shape && shapeOf(parseShape(given.shape)) !== shapeOf(topology))
      note(`it says that its shape is ${shapeOf(topology)}, so @shape is ignored`);
  } catch (error) {
    throw source.refuse(messageOf(error));
  }
  if (given.collective && operationNamed(given.collective) !== operation)
    note(`it says that it is of ${operation}, so @collective is ignored`);
  if (topology.length === 1) throw source.refuse('it is of one rank, and so says nothing about any link');
  const limit = maxRanksPredicted(operation === 'sendRecv' ? 'allToAllV' : operation);
  if (topology.length > limit)
    throw source.refuse(`it is of ${topology.length} ranks, and the limit for ${operation} is ${limit}`);

  const printed = table.rows.at(-1)!.busFactor;
  const expected = operation === 'sendRecv' ? 1 : busFactor(operation, topology.length);
  if (printed !== undefined && Math.abs(printed / expected - 1) > BUS_FACTOR_TOLERANCE)
    note(`its bus bandwidths are not those of ${operation} on ${topology.length} ranks, so check that it is of that`);
  const algorithm = given.algo ?? table.algo ?? 'library';
  const { vendor, hosts, hasWrongResults } = table;
  return {
    file,
    vendor,
    operation,
    topology,
    hosts,
    algorithm,
    hasWrongResults,
    points: pointsOf(table.rows, reading),
  };
}

/** What the log itself says comes first, then `given`, and then the file's name. */
export function readSweeps(file: string, text: string, given: Labels, reading: LogReading): Sweep[] {
  const lines = linesOf(reading.source, text).map((line) =>
    line.replace(/[\uFEFF\u200B]/g, '').replace(/[\u00a0\u3000]/g, ' '),
  );
  const header = findCsvHeader(lines);
  const tables = header ? readCsvLog(lines, header, reading) : readTextLog(lines, reading);
  // nccl-tests prints a size that is too small to share out as 0.
  const timed = tables
    .map((table) => ({ ...table, rows: table.rows.filter(({ bytes }) => bytes > 0) }))
    .filter(({ rows }) => rows.length > 0);
  const [, variable] = FORCED_ALGORITHM.exec(text) ?? [];
  if (variable && given.algo === undefined && timed.some(({ algo }) => algo === undefined))
    reading.note(
      `it sets ${variable}, but is taken to be of the library's own choice; add @algo=NAME to say otherwise`,
    );
  if (timed.length > 0) return timed.map((table) => sweepOf(file, table, given, reading));
  const formats =
    'hccl_test, nccl-tests or rccl-tests, or of CSV with the columns collective, servers, devices, bytes and timeUs';
  throw reading.source.refuse(
    text.trim() === '' ? 'the file is empty' : `it has no whole row of times, as in a log of ${formats}`,
  );
}
