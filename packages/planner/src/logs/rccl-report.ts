// Reads the file that rccl-tests writes beside its table: one record for each run of each size, as JSON or as CSV.
import * as v from 'valibot';
import { anyList, byName, decimal, label, openObject, parseJson, readFields, remark, whole } from '@hccl/files';
import { groupBy } from '@hccl/base';
import { findCsvHeader, recordsOf, type CsvHeader } from './csv-records.js';
import type { LogReading, Table } from './table.js';

const figure = decimal(0, Infinity);
/** The keys are as CSV's columns are named here, in lower case. */
const record = openObject({
  collective: label,
  gpus: v.optional(whole(1)),
  ranks: v.optional(whole(1), 1),
  rankspernode: v.optional(whole(1), 1),
  gpusperrank: v.optional(whole(1), 1),
  size: whole(0),
  type: label,
  redop: remark,
  inplace: whole(0),
  time: figure,
  algbw: figure,
  busbw: figure,
  wrong: remark,
});
type Run = v.InferOutput<typeof record>;

function tableOf(runs: Run[]): Table {
  const [{ collective, gpus, ranks: processes, rankspernode, gpusperrank }] = runs;
  const isWrong = ({ wrong }: Run): boolean => Number(wrong) > 0;
  const outOfPlace = runs.filter(({ inplace }) => !inplace);
  const rows = (outOfPlace.length > 0 ? outOfPlace : runs).map((run) => {
    const { size: bytes, time: timeUs, type: dtype, redop: op, algbw: algbwGBps, busbw: busbwGBps } = run;
    return { bytes, timeUs, dtype, op, algbwGBps, busbwGBps, isWrong: isWrong(run) };
  });
  const devices = gpus ?? rankspernode * gpusperrank;
  // It writes a communicator's processes as those of one node, however many nodes they are on.
  const hasShape = processes === 1 || processes > rankspernode;
  const size = hasShape ? { shape: `${processes / rankspernode}x${devices}` } : { ranks: devices };
  return { vendor: 'nccl', collective, ...size, rows, preamble: ['rccl-tests'], hasFailed: runs.some(isWrong) };
}

/** Each record comes with the name that a message gives it. */
function tablesOf(records: [string, object][], { source }: LogReading): Table[] {
  const runs = [...readFields(source, byName(record), Object.fromEntries(records)).values()];
  return groupBy(runs, (run) => [run.collective, run.gpus, run.ranks, run.rankspernode, run.gpusperrank].join()).map(
    tableOf,
  );
}

export const isRcclJson = (text: string): boolean => /^\s*(\[\s*)?\{/.test(text) && /"busBw"\s*:/.test(text);

export function readRcclJson(text: string, reading: LogReading): Table[] {
  // Older releases write one object to a line, with no list around them.
  const list = /^\s*\[/.test(text) ? text : `[${text.replace(/\}\s*(?=\{)/g, '},')}]`;
  const objects = readFields(reading.source, anyList(v.looseObject({}, 'an object')), parseJson(reading.source, list));
  const renamed = (key: string): string => (key === 'name' ? 'collective' : key.toLowerCase());
  return tablesOf(
    objects.map((object, i) => [
      `record ${i + 1}`,
      Object.fromEntries(Object.entries(object).map(([key, value]) => [renamed(key), value])),
    ]),
    reading,
  );
}

export const findRcclHeader = (lines: string[]): CsvHeader | undefined =>
  findCsvHeader(lines, ['collective', 'size', 'inplace', 'time', 'busbw']);

export function readRcclCsv(lines: string[], header: CsvHeader, reading: LogReading): Table[] {
  const { columns } = header;
  // Under MPI, its rows have a cell for the nodes that its header lacks.
  const withNodes = columns.flatMap((name) => (name === 'ranks' ? ['nodes', name] : name));
  const records = recordsOf(lines, header, reading).map(({ cells, line }): [string, object] => [
    `line ${line}`,
    Object.fromEntries((cells.length > columns.length ? withNodes : columns).map((name, i) => [name, cells[i]])),
  ]);
  return tablesOf(records, reading);
}
